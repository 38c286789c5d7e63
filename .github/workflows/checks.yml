# Lint, types and tests, for changes to Bullpen itself. The journal and the policy have their own checks.
name: Checks

on:
  push:
    branches: [main]
    paths-ignore: ["memory/**", "policy/**"]
  pull_request:
    paths-ignore: ["memory/**", "policy/**"]

permissions: {}

concurrency:
  group: bullpen-checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    name: Lint, types and tests
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: tests/requirements.txt
      - run: .ci/run
