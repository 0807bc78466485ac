name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0 # The compatibility tests build earlier releases.
    - uses: actions/setup-go@v6
      with:
        go-version: 1.26.x
    - uses: actions/cache@v4
      with:
        path: ~/.cache/chandler
        key: programs-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('hack/*.sh', 'hack/controlplane/go.sum') }}
    # Kubernetes 1.34 comes from conda-forge, through the runner's own conda.
    - run: bash .ci/run

  vulnerabilities:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - uses: actions/setup-go@v6
      with:
        go-version: 1.26.x
        check-latest: true
    - run: go install golang.org/x/vuln/cmd/govulncheck@v1.10.0
    - run: govulncheck ./...
    - run: govulncheck -C hack/image ./...
