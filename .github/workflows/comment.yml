# /approve, /reject, /halt and /status. No job here has a secret or joins a profile's queue.
name: Comment

# Anyone can start this, so the first job can only read, and the second waits for its word.
on: # zizmor: ignore[dangerous-triggers]
  issue_comment:
    types: [created]

permissions: {}

jobs:
  gate:
    name: May this person steer
    if: >-
      github.event.comment.user.type != 'Bot' && (
        contains(github.event.comment.body, '/approve') || contains(github.event.comment.body, '/reject') ||
        contains(github.event.comment.body, '/halt') || contains(github.event.comment.body, '/status'))
    # However many comments a stranger posts, they hold one runner.
    concurrency:
      group: bullpen-commenter-${{ github.event.comment.user.id }}
      queue: max
    runs-on: ubuntu-24.04
    timeout-minutes: 3
    permissions:
      contents: read
    outputs:
      command: ${{ steps.gate.outputs.command }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: ./.github/actions/bullpen
      - name: gate
        id: gate
        run: bullpen workflow gate
        env:
          GITHUB_TOKEN: ${{ github.token }}

  obey:
    name: Carry out the command
    needs: gate
    if: needs.gate.outputs.command
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      actions: write # The bot's own merge starts no workflow, so it starts the gateway itself.
      contents: write # The merge, and the switch.
      issues: write # The reply.
      pull-requests: write # The reply, and closing.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: ./.github/actions/bullpen
      - name: obey
        run: bullpen workflow obey
        env:
          GITHUB_TOKEN: ${{ github.token }}
