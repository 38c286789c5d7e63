name: A stand-in for actions/upload-pages-artifact
description: Keeps a copy beside the run's log.
inputs:
  path: { description: A folder, required: true }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FOLDER: ${{ inputs.path }}
      run: cp -r "$FOLDER" "$REHEARSAL_ARTIFACTS/github-pages"
