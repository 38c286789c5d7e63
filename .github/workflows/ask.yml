# The answer to /ask. It runs apart from the wake-ups, so no exit waits for it, and it commits nothing.
name: Ask

on:
  workflow_dispatch:
    inputs:
      symbol:
        description: The stock or fund to debate
        type: string
        required: true
      issue:
        description: The number of the issue to answer on. Without one, the answer goes to Telegram
        type: string

permissions: {}

jobs:
  ask:
    name: Debate one symbol
    # One at a time, since they share the model's rate limit.
    concurrency:
      group: bullpen-ask
      queue: max
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      issues: write # The answer.
      pull-requests: write # The answer, on a pull request.
    env:
      SYMBOL: ${{ inputs.symbol }}
      ISSUE: ${{ inputs.issue }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      - uses: ./.github/actions/bullpen
        with:
          prices-in: watchlist.toml

      - name: evidence
        timeout-minutes: 4
        run: bullpen workflow ask evidence --symbol "$SYMBOL"
        env:
          ALPACA_API_KEY_ID: ${{ secrets.ALPACA_API_KEY_ID }}
          ALPACA_API_SECRET_KEY: ${{ secrets.ALPACA_API_SECRET_KEY }}
          FINNHUB_API_KEY: ${{ secrets.FINNHUB_API_KEY }}
          SEC_USER_AGENT: ${{ secrets.SEC_USER_AGENT }}
          STOCKTWITS: ${{ vars.STOCKTWITS }}

      - name: debate
        timeout-minutes: 22
        run: bullpen workflow ask debate --symbol "$SYMBOL"
        env:
          GROQ_API_KEY: ${{ secrets.GROQ_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          XAI_API_KEY: ${{ secrets.XAI_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}

      - name: reply
        if: always()
        run: bullpen workflow ask reply --symbol "$SYMBOL" --issue "$ISSUE"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          TELEGRAM_BOT_TOKEN: ${{ secrets.TELEGRAM_BOT_TOKEN }}
          TELEGRAM_CHAT_ID: ${{ secrets.TELEGRAM_CHAT_ID }}
