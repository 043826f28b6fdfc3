name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Every suite is listed from its file, so that a new one cannot be forgotten.
  list:
    runs-on: ubuntu-24.04
    outputs:
      suites: ${{ steps.list.outputs.suites }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: list
        run: echo "suites=$(basename -s .sh scripts/suites/*.sh | jq -Rnc '[inputs]')" >>"$GITHUB_OUTPUT"

  suite:
    needs: list
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        suite: ${{ fromJSON(needs.list.outputs.suites) }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/cache/restore@v5
        with:
          path: |
            ~/.cache/spark-offset-sync
            ~/.cargo/registry
          key: ci-${{ hashFiles('Cargo.lock', 'scripts/stack.d/*') }}
          restore-keys: ci-
      - env:
          SUITE: ${{ matrix.suite }}
        run: |
          case $SUITE in
            image | systemd) sudo --preserve-env env "PATH=$PATH" scripts/test "$SUITE" ;;
            *) scripts/test "$SUITE" ;;
          esac
