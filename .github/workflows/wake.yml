# Every trigger is only a wake-up: Bullpen works out what is due, does it once, and reports what was missed.
name: Wake

on:
  schedule:
    # Just after each routine falls due. Research gets two, so that aggro can reuse what cautious paid for.
    - { cron: "2,32 8 * * 1-5", timezone: America/New_York }
    - { cron: "47 9 * * 1-5", timezone: America/New_York }
    - { cron: "42 12 * * 1-5", timezone: America/New_York }
    - { cron: "32 16 * * 1-5", timezone: America/New_York }
    # Exits, and entries that a passing refusal held up.
    - { cron: "26 10,11,14,15 * * 1-5", timezone: America/New_York }
    # Round the clock, since GitHub can be late enough to move any of these into a session.
    - { cron: "53 0-6,18-23 * * 1-5", timezone: America/New_York }
    - { cron: "53 2,8,14,18-23 * * 0", timezone: America/New_York }
    - { cron: "53 2,8,14,20 * * 6", timezone: America/New_York }
  # A merged plan, or a change of the switch or the policy. The bot's own pushes start nothing.
  push:
    branches: ["**"]
    paths: ["memory/*/plans/**", "memory/*/packets/**", "memory/control.md", "policy/**"]
  workflow_dispatch:
    inputs:
      routine:
        description: Only this routine, if it is due
        type: choice
        default: any
        options: [any, premarket, open, midday, close, weekly, monthly]
      profile:
        description: Only this profile
        type: string
      force:
        description: Run and report even if nothing is due
        type: boolean
        default: false

permissions: {}

env:
  ROUTINE: ${{ inputs.routine != 'any' && inputs.routine || '' }}

jobs:
  due:
    name: What is due
    if: github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-24.04
    timeout-minutes: 8
    permissions: # For the owner's commands on Telegram. Only that step is given the token.
      actions: write # /ask and /approve start a workflow.
      contents: write # The switch's file, the watch list, a proposal's branch, and a merge.
      pull-requests: write # Proposing, commenting on a proposal, and closing it.
    outputs:
      profiles: ${{ steps.due.outputs.profiles }}
      portfolios: ${{ steps.due.outputs.portfolios }}
      site: ${{ steps.due.outputs.site }}
      league: ${{ steps.due.outputs.league }}
      watchlist: ${{ steps.due.outputs.watchlist }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        id: checkout
        continue-on-error: true
        timeout-minutes: 2
        with:
          ref: ${{ github.ref }} # The branch as it is now, also in a late run or a re-run.
          persist-credentials: false
      # With git down, a run can still protect the account. The remote tells it that this copy must buy nothing.
      - &download
        name: Download the desk instead
        if: steps.checkout.outcome == 'failure'
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          set -o pipefail
          find . -mindepth 1 -delete
          git init --quiet
          git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          curl --fail --silent --show-error --location --max-time 120 --header "Authorization: Bearer $GITHUB_TOKEN" \
            "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/tarball/$GITHUB_REF_NAME" | tar -xz --strip-components=1
      - uses: ./.github/actions/bullpen
      # Whatever goes wrong here, the exits must still run.
      - name: listen
        continue-on-error: true
        timeout-minutes: 2
        run: bullpen workflow listen
        env: &chat
          GITHUB_TOKEN: ${{ github.token }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
      - name: due
        id: due
        run: bullpen workflow due ${ROUTINE:+"$ROUTINE"} --profile "$PROFILE" --force "$FORCE"
        env:
          PROFILE: ${{ inputs.profile }}
          FORCE: ${{ github.event_name == 'push' || inputs.force == true }}

  desk:
    name: ${{ matrix.profile }}
    needs: due
    if: ${{ !cancelled() && needs.due.outputs.profiles }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.due.outputs.profiles || '[]') }}
    concurrency:
      group: bullpen-profile-${{ matrix.profile }}
      queue: max
    # Binance does not serve GitHub's own runners, so a profile can name another: CRYPTO_RUNNER for crypto.
    runs-on: ${{ matrix.prefix && vars[format('{0}RUNNER', matrix.prefix)] || 'ubuntu-24.04' }}
    timeout-minutes: 60
    permissions:
      actions: write # /ask and /approve on Telegram start a workflow.
      contents: write # The ledger, the journal and the leases.
      issues: write # Incidents, and plans as comments.
      pull-requests: write # Plans for review, and the earnings calendar.
    env:
      PROFILE: ${{ matrix.profile }}
      SECRET_PREFIX: ${{ matrix.prefix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        id: checkout
        continue-on-error: true
        timeout-minutes: 2
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - *download
      - uses: ./.github/actions/bullpen
        with:
          extras: mcp workers
          prices-in: profiles/${{ matrix.profile }}.toml

      # Again, since this job may have waited in its queue.
      - name: listen
        continue-on-error: true
        timeout-minutes: 2
        run: bullpen workflow listen
        env: *chat

      - name: guard
        run: bullpen run ${ROUTINE:+"$ROUTINE"} --profile "$PROFILE" --step guard
        env: &broker
          GITHUB_TOKEN: ${{ github.token }}
          # Looked up by name, so that a new profile needs no edit here. The runner then holds every secret, but a
          # step still gets only those that it lists.
          OWN_ALPACA_API_KEY_ID: ${{ secrets[format('{0}ALPACA_API_KEY_ID', matrix.prefix)] }} # zizmor: ignore[overprovisioned-secrets]
          OWN_ALPACA_API_SECRET_KEY: ${{ secrets[format('{0}ALPACA_API_SECRET_KEY', matrix.prefix)] }} # zizmor: ignore[overprovisioned-secrets]
          OWN_ALPACA_EXPECTED_ACCOUNT_ID: ${{ secrets[format('{0}ALPACA_EXPECTED_ACCOUNT_ID', matrix.prefix)] }} # zizmor: ignore[overprovisioned-secrets]
          OWN_BINANCE_TESTNET_API_KEY: ${{ secrets[format('{0}BINANCE_TESTNET_API_KEY', matrix.prefix)] }} # zizmor: ignore[overprovisioned-secrets]
          OWN_BINANCE_TESTNET_SECRET_KEY: ${{ secrets[format('{0}BINANCE_TESTNET_SECRET_KEY', matrix.prefix)] }} # zizmor: ignore[overprovisioned-secrets]
          # A profile on the local broker reads prices with the first account's keys. The others see only its number.
          ALPACA_API_KEY_ID: ${{ matrix.local && secrets.ALPACA_API_KEY_ID || '' }}
          ALPACA_API_SECRET_KEY: ${{ matrix.local && secrets.ALPACA_API_SECRET_KEY || '' }}
          ALPACA_EXPECTED_ACCOUNT_ID: ${{ secrets.ALPACA_EXPECTED_ACCOUNT_ID }}
          FINNHUB_API_KEY: ${{ secrets.FINNHUB_API_KEY }}
          SEC_USER_AGENT: ${{ secrets.SEC_USER_AGENT }}
          STOCKTWITS: ${{ vars.STOCKTWITS }}

      - name: propose
        if: ${{ !cancelled() }}
        timeout-minutes: 35
        run: bullpen run ${ROUTINE:+"$ROUTINE"} --profile "$PROFILE" --step propose
        env: &models
          GROQ_API_KEY: ${{ secrets.GROQ_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          XAI_API_KEY: ${{ secrets.XAI_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
          REDIS_PASSWORD: ${{ secrets.REDIS_PASSWORD }}

      - name: store
        if: always()
        run: bullpen run --profile "$PROFILE" --step store
        env:
          GITHUB_TOKEN: ${{ github.token }}

      # And after the research, which may have taken half an hour.
      - name: listen
        if: ${{ !cancelled() }}
        continue-on-error: true
        timeout-minutes: 2
        run: bullpen workflow listen
        env: *chat

      - name: execute
        if: ${{ !cancelled() }}
        run: bullpen run ${ROUTINE:+"$ROUTINE"} --profile "$PROFILE" --step execute
        env: *broker

      - name: publish
        if: always()
        run: bullpen run --profile "$PROFILE" --step publish
        env: &outreach
          GITHUB_TOKEN: ${{ github.token }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          NOTIFY_URLS: ${{ secrets.NOTIFY_URLS }}
          HEARTBEAT_URL: ${{ secrets.HEARTBEAT_URL }}
          BULLPEN_JOB_STATUS: ${{ job.status }}

  # The portfolios on the built-in broker ask no model and have no account, so they share a job.
  portfolios:
    name: Portfolios
    needs: due
    if: ${{ !cancelled() && needs.due.outputs.portfolios }}
    concurrency:
      group: bullpen-portfolios
      queue: max
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      actions: write # /ask and /approve on Telegram start a workflow.
      contents: write # The ledgers, the journals and the leases.
      issues: write # Incidents.
      pull-requests: write # Rebalances for review.
    env:
      PROFILES: ${{ needs.due.outputs.portfolios }}
    steps:
      # Their broker's books are in git, so with git down a download would protect nothing.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: ./.github/actions/bullpen
        with:
          prices-in: profiles/*.toml

      - name: listen
        continue-on-error: true
        timeout-minutes: 2
        run: bullpen workflow listen
        env: *chat

      # Your strategies run in processes of their own, which get none of these.
      - name: trade
        timeout-minutes: 30
        run: bullpen workflow portfolios trade ${ROUTINE:+"$ROUTINE"} --profiles "$PROFILES"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ALPACA_API_KEY_ID: ${{ secrets.ALPACA_API_KEY_ID }}
          ALPACA_API_SECRET_KEY: ${{ secrets.ALPACA_API_SECRET_KEY }}
          ALPACA_EXPECTED_ACCOUNT_ID: ${{ secrets.ALPACA_EXPECTED_ACCOUNT_ID }}
          FINNHUB_API_KEY: ${{ secrets.FINNHUB_API_KEY }}
          SEC_USER_AGENT: ${{ secrets.SEC_USER_AGENT }}

      - name: publish
        if: always()
        run: bullpen workflow portfolios publish --profiles "$PROFILES"
        env: *outreach

  # After the profiles and in a queue of its own, so that neither an exit nor the day's research waits for it.
  league:
    name: League
    needs: [due, desk, portfolios]
    if: ${{ !cancelled() && needs.due.outputs.league }}
    concurrency:
      group: bullpen-league
      queue: max
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write # The rounds and the lease.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: ./.github/actions/bullpen
        with:
          extras: workers
          prices-in: league.toml

      # Your strategies run in processes of their own, which get none of these.
      - name: league gather
        timeout-minutes: 12
        run: bullpen league run --step gather
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ALPACA_API_KEY_ID: ${{ secrets.ALPACA_API_KEY_ID }}
          ALPACA_API_SECRET_KEY: ${{ secrets.ALPACA_API_SECRET_KEY }}
          SEC_USER_AGENT: ${{ secrets.SEC_USER_AGENT }}
          FINNHUB_API_KEY: ${{ secrets.FINNHUB_API_KEY }}

      - name: league ask
        if: ${{ !cancelled() }}
        timeout-minutes: 35
        run: bullpen league run --step ask
        env: *models

      - name: league store
        if: always()
        run: bullpen league run --step store
        env:
          GITHUB_TOKEN: ${{ github.token }}

  # Last and in a queue of its own, so that the desk's research has the model's quota first and no exit waits.
  watchlist:
    name: Daily report
    needs: [due, desk, portfolios, league]
    if: ${{ !cancelled() && needs.due.outputs.watchlist }}
    concurrency:
      group: bullpen-watchlist
      queue: max
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write # The calls, the report, its outbox and the leases.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: ./.github/actions/bullpen
        with:
          prices-in: watchlist.toml

      - name: watchlist gather
        timeout-minutes: 10
        run: bullpen watchlist run --step gather
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ALPACA_API_KEY_ID: ${{ secrets.ALPACA_API_KEY_ID }}
          ALPACA_API_SECRET_KEY: ${{ secrets.ALPACA_API_SECRET_KEY }}
          SEC_USER_AGENT: ${{ secrets.SEC_USER_AGENT }}
          FINNHUB_API_KEY: ${{ secrets.FINNHUB_API_KEY }}
          STOCKTWITS: ${{ vars.STOCKTWITS }}

      - name: watchlist debate
        timeout-minutes: 25
        run: bullpen watchlist run --step debate
        env:
          GROQ_API_KEY: ${{ secrets.GROQ_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          XAI_API_KEY: ${{ secrets.XAI_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}

      - name: watchlist store
        if: always()
        run: bullpen watchlist run --step store
        env:
          GITHUB_TOKEN: ${{ github.token }}

      - name: watchlist publish
        if: always()
        run: bullpen watchlist run --step publish
        env:
          GITHUB_TOKEN: ${{ github.token }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          NOTIFY_URLS: ${{ secrets.NOTIFY_URLS }}
          BULLPEN_JOB_STATUS: ${{ job.status }}

  # Called from here, since the desk's own pushes start no workflow, and an idle wake-up must not pay for one.
  site:
    name: Dashboard
    needs: [due, desk, portfolios, league, watchlist]
    if: ${{ !cancelled() && (needs.due.outputs.site || needs.desk.result == 'failure' || needs.portfolios.result == 'failure') }}
    permissions:
      contents: read
      pages: write # The deployment.
      id-token: write # Proves to Pages where the deployment comes from.
    uses: ./.github/workflows/pages.yml
