name: A stand-in for actions/deploy-pages
description: Copies this run's Pages artifact into the folder that stands for the site.
runs:
  using: composite
  steps:
    - shell: bash
      run: cp -r "$REHEARSAL_ARTIFACTS"/github-pages/* "$REHEARSAL_PAGES"
