# The owner's commands, such as /halt and /sell. No job here has a secret or joins a profile's queue.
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
      github.event.comment.user.type != 'Bot' &&
      (startsWith(github.event.comment.body, '/') || contains(github.event.comment.body, '/halt'))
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
      actions: write # The bot's own commits start no workflow, so it starts the gateway, or the research, itself.
      contents: write # A merge, a proposal's branch, and the switch's file.
      issues: write # The reply.
      pull-requests: write # The reply, proposing and closing.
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
