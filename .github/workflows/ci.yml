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
    # This job is not root, so it leaves the tests with pods to the next.
    - run: bash .ci/run

  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0 # The upgrade test builds the last release.
    - uses: actions/setup-go@v6
      with:
        go-version: 1.26.x
    - name: Put kind and a kubectl of the cluster's version on PATH
      run: |
        go install sigs.k8s.io/kind@v0.33.0
        CHANDLER_KUBERNETES=1.34 hack/controlplane.sh >>"$GITHUB_PATH"
    - name: Create a cluster
      # A node image works only with the release of kind whose notes list it.
      run: kind create cluster --name ci --wait 5m --image kindest/node:v1.34.11@sha256:44e222ee2132dab25ff87301682f89eb82c7880ea3a1bf543bfe9708fd08d67d
    - run: make test-cluster CHANDLER_KIND=ci TESTFLAGS=-v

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
