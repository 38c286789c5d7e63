name: A stand-in for actions/upload-artifact
description: Keeps a copy beside the run's log.
inputs:
  name: { description: The artifact, required: true }
  path: { description: A folder, required: true }
  retention-days: { description: Not stood in for }
  overwrite: { description: Not stood in for }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        FOLDER: ${{ inputs.path }}
      run: cp -r "$FOLDER" "$REHEARSAL_ARTIFACTS/$NAME"
