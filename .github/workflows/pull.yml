# Checks a pull request, and says in one comment what it would change. Its files are only read, by the default
# branch's code. A fork's run has a read-only token, so its preview is in the job summary alone.
name: Pull request

on:
  pull_request:

permissions: {}

concurrency:
  group: bullpen-pull-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  check:
    name: Check and preview
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: read
      pull-requests: write # The comment.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.repository.default_branch }}
          persist-credentials: false
      - uses: ./.github/actions/bullpen
      - name: check
        run: bullpen workflow pull
        env:
          GITHUB_TOKEN: ${{ github.token }}
