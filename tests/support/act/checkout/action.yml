name: A stand-in for actions/checkout
description: Fetches one commit deep with the job's token, and leaves no credential behind.
inputs:
  ref: { description: The branch, required: true }
  persist-credentials: { description: Only false is stood in for, required: true }
outputs:
  commit: { description: What was checked out, value: "${{ steps.fetch.outputs.commit }}" }
runs:
  using: composite
  steps:
    - id: fetch
      shell: bash
      env:
        REF: ${{ inputs.ref }}
        PERSIST: ${{ inputs.persist-credentials }}
        TOKEN: ${{ github.token }}
      run: |
        [ "$PERSIST" = false ]
        branch=${REF#refs/heads/}
        git init --quiet .
        git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
        header="Authorization: Basic $(printf 'x-access-token:%s' "$TOKEN" | base64 -w0)"
        git -c "http.extraheader=$header" fetch --quiet --depth=1 origin "+refs/heads/$branch:refs/remotes/origin/$branch"
        git checkout --quiet -B "$branch" "origin/$branch"
        echo "commit=$(git rev-parse HEAD)" >> "$GITHUB_OUTPUT"
