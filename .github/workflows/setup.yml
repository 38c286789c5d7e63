# Checks a desk's set-up, opens the first calendar pull request, and says in its summary what is left to do.
# It sends no order and asks no model anything, which is why one step may hold every key. Run it as often as you like.
name: Set up

on:
  workflow_dispatch:
    inputs:
      trust_feed:
        description: Accept Finnhub's earnings dates without my review
        type: boolean
        default: false

permissions: {}

concurrency:
  group: bullpen-setup
  queue: max

jobs:
  profiles:
    name: List the profiles
    if: github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: read
    outputs:
      profiles: ${{ steps.due.outputs.all }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: ./.github/actions/bullpen
      - name: due
        id: due
        run: bullpen workflow due --force true

  setup:
    name: ${{ matrix.profile }}
    needs: profiles
    if: ${{ !cancelled() && needs.profiles.outputs.profiles }}
    strategy:
      fail-fast: false
      max-parallel: 1 # They share one calendar.
      matrix:
        include: ${{ fromJSON(needs.profiles.outputs.profiles || '[]') }}
    # Binance does not serve GitHub's own runners, so a profile can name another: CRYPTO_RUNNER for crypto.
    runs-on: ${{ matrix.prefix && vars[format('{0}RUNNER', matrix.prefix)] || 'ubuntu-24.04' }}
    timeout-minutes: 10
    permissions:
      contents: write # The calendar's branch, and `trust_feed`.
      issues: read # The check that incidents can be looked up.
      pull-requests: write # The calendar.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: ./.github/actions/bullpen
        with:
          prices-in: profiles/*.toml league.toml
      - name: setup
        run: bullpen setup --no-ask --profile "$PROFILE" ${TRUST_FEED:+--trust-feed}
        env:
          PROFILE: ${{ matrix.profile }}
          SECRET_PREFIX: ${{ matrix.prefix }}
          TRUST_FEED: ${{ inputs.trust_feed == true && 'yes' || '' }}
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
          GROQ_API_KEY: ${{ secrets.GROQ_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          XAI_API_KEY: ${{ secrets.XAI_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
          NOTIFY_URLS: ${{ secrets.NOTIFY_URLS }}
          HEARTBEAT_URL: ${{ secrets.HEARTBEAT_URL }}
