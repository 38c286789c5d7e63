name: Install Bullpen
description: Puts this checkout's `bullpen` on the PATH, with its pinned dependencies from the cache.

inputs:
  extras:
    description: Which of `mcp` and `workers` to install too, where policy/ has their table.
    default: ""
  prices-in:
    description: Files under policy/. If one has `prices = "yahoo"`, yfinance is installed too.
    default: ""

runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@1c37ad07a6a961277cf70c0d37d6f313000f5884 # v10.3.0
      with:
        version: "0.14.0"
        enable-cache: true
        prune-cache: false
        cache-dependency-glob: |
          requirements.txt
          .github/bullpen/requirements.txt
    - shell: bash
      run: | # zizmor: ignore[github-env] The folder added to the PATH is fixed, and no input reaches it.
        # A desk made by `bullpen init` carries its own copy of the program.
        source=$GITHUB_WORKSPACE/.github/bullpen
        [ -d "$source" ] || source=$GITHUB_WORKSPACE
        home=$RUNNER_TEMP/bullpen
        uv venv --quiet --no-project --python ">=3.11" "$home/venv"
        uv pip install --quiet --python "$home/venv" --requirements "$source/requirements.txt"
        ln -s "$source" "$home/source"
        install -D "$GITHUB_ACTION_PATH/bullpen.sh" "$home/bin/bullpen"
        echo "$home/bin" >> "$GITHUB_PATH"
        # Git asks the environment, so no token is on disk, and a step that is not given one cannot push.
        git config "credential.$GITHUB_SERVER_URL.helper" '!f() { echo username=x-access-token; echo "password=$GITHUB_TOKEN"; }; f'
    - if: inputs.extras
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        # A run can do without an extra, and its exits must not fail or wait long for one.
        home=$RUNNER_TEMP/bullpen
        for extra in $EXTRAS; do
          grep -rqiE --include='*.toml' "^[^#=]*\b$extra\b" policy || continue
          timeout 30 uv pip install --quiet --python "$home/venv" --requirements "$home/source/bot/$extra/requirements.txt" ||
            echo "::warning::The $extra extra could not be installed, so this run does without it."
        done
    - if: inputs.prices-in
      shell: bash
      env:
        FILES: ${{ inputs.prices-in }}
      run: |
        home=$RUNNER_TEMP/bullpen
        cd policy
        # shellcheck disable=SC2086 # The list may hold patterns.
        grep -qsiE '^[^#=]*\bprices\b[^#]*yahoo' $FILES || exit 0
        timeout 90 uv pip install --quiet --python "$home/venv" --requirements "$home/source/bot/adapters/yahoo/requirements.txt" ||
          echo "::warning::yfinance could not be installed, so this run has no prices from Yahoo."
