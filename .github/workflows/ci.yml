name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
jobs:
  check:
    runs-on: ubuntu-latest
    container: golang:1.27-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: {node-version: 26}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: .ci/run --without-shared
        env: {GOFLAGS: -buildvcs=false}
