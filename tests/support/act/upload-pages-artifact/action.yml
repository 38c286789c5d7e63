name: A stand-in for actions/upload-pages-artifact
description: Keeps a copy beside the run's log.
inputs:
  path: { description: A folder, required: true }
outputs:
  artifact_id: { description: The number of the run, value: "${{ steps.keep.outputs.id }}" }
runs:
  using: composite
  steps:
    - id: keep
      shell: bash
      env:
        FOLDER: ${{ inputs.path }}
      run: |
        cp -r "$FOLDER" "$REHEARSAL_ARTIFACTS/github-pages"
        echo "id=$REHEARSAL_RUN" >> "$GITHUB_OUTPUT"
