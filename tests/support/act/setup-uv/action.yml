name: A stand-in for astral-sh/setup-uv
description: The rehearsal has put uv on the PATH and filled its cache, as a cache hit would.
runs:
  using: composite
  steps:
    - shell: bash
      run: uv --version
