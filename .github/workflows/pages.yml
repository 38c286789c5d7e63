# Builds the dashboard. Wake calls it after the open, the close, and a change of the switch or the policy.
# A PAGES SITE IS PUBLIC, even for a private repository. Nothing is published until you choose
# Settings → Pages → Source: GitHub Actions. Until then the dashboard is an artifact of the run.
# Alpaca and Finnhub forbid redistributing their data, so read their terms before you publish.
name: Pages

on:
  workflow_call:
  workflow_dispatch:

permissions: {}

concurrency:
  group: bullpen-pages

jobs:
  build:
    name: Build the dashboard
    if: github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: read
      pages: read # Whether Pages is switched on.
    outputs:
      pages: ${{ steps.pages.outcome }}
      commit: ${{ steps.checkout.outputs.commit }}
      artifact: ${{ steps.upload.outputs.artifact_id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        id: checkout
        with:
          ref: ${{ github.ref }} # With what the desk has just pushed.
          persist-credentials: false
      - uses: ./.github/actions/bullpen
      - name: site
        run: bullpen site --out "$RUNNER_TEMP/site"

      - name: Is Pages switched on?
        id: pages
        continue-on-error: true
        uses: actions/configure-pages@45bfe0192ca1faeb007ade9deae92b16b8254a0d # v6.0.0
      - if: steps.pages.outcome == 'success'
        id: upload
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: ${{ runner.temp }}/site

      - if: steps.pages.outcome != 'success'
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: dashboard
          path: ${{ runner.temp }}/site
          retention-days: 5 # Over a long weekend.
          overwrite: true
      - if: steps.pages.outcome != 'success'
        run: |
          cat >> "$GITHUB_STEP_SUMMARY" <<'TEXT'
          GitHub Pages is off or did not answer, so nothing was published. Download the `dashboard` artifact and open
          its `index.html`, or read the journal in `memory/PROFILE/journal/`.

          To publish it, choose *Settings → Pages → Source: GitHub Actions*. **A Pages site is public**, even for a
          private repository. Alpaca and Finnhub forbid redistributing their data, and the dashboard shows closes,
          headlines and figures derived from it, so read their terms first.
          TEXT

  deploy:
    name: Publish the dashboard
    needs: build
    # Without `!cancelled()`, a job that the calling workflow skipped could make this one skip too.
    if: ${{ !cancelled() && needs.build.result == 'success' && needs.build.outputs.pages == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 12
    permissions:
      pages: write # The deployment.
      id-token: write # Proves to Pages where the deployment comes from.
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      # Pages ignores a second deployment of one commit. actions/deploy-pages names the commit that started the run,
      # which two runs can share, so this asks the API itself and names the commit that was built.
      - name: deploy
        id: deploy
        env:
          GITHUB_TOKEN: ${{ github.token }}
          COMMIT: ${{ needs.build.outputs.commit }}
          ARTIFACT: ${{ needs.build.outputs.artifact }}
        run: |
          set -o pipefail
          ask() { curl --fail --silent --show-error --max-time 60 --retry 2 --header "Authorization: Bearer $1" "${@:2}"; }
          api=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/pages/deployments
          started=$(
            ask "$ACTIONS_ID_TOKEN_REQUEST_TOKEN" "$ACTIONS_ID_TOKEN_REQUEST_URL" |
              jq '{artifact_id: (env.ARTIFACT | tonumber), pages_build_version: env.COMMIT, oidc_token: .value}' |
              ask "$GITHUB_TOKEN" --header "Content-Type: application/json" --data @- "$api"
          )
          echo "page_url=$(jq -r .page_url <<<"$started")" >> "$GITHUB_OUTPUT"
          for _ in $(seq 100); do
            status=$(ask "$GITHUB_TOKEN" "$api/$COMMIT" | jq -r .status) || status=unknown
            case $status in
              succeed) exit 0 ;;
              deployment_failed | deployment_content_failed | deployment_cancelled | deployment_lost) break ;;
            esac
            sleep 5
          done
          echo "::error::The dashboard was not published. Pages says: $status"
          exit 1
