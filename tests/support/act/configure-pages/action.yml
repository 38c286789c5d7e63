name: A stand-in for actions/configure-pages
description: Fails, as the real one does, unless Pages is switched on. Here that means that its folder exists.
runs:
  using: composite
  steps:
    - shell: bash
      run: test -d "$REHEARSAL_PAGES"
