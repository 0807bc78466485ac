name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write # the GitHub release
      packages: write # the image and the chart
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
        fetch-depth: 0 # The release notes list the commits since the last tag.
    - uses: actions/setup-go@v6
      with:
        go-version: 1.26.x
        check-latest: true
        cache: false # A release uses nothing that another run has written.
    # Helm, GoReleaser and syft come from conda-forge, through the runner's own conda.
    - name: Build and check everything before anything is published
      run: make snapshot
    - name: Log in to the registry
      run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GITHUB_TOKEN"
      env:
        GITHUB_TOKEN: ${{ github.token }}
    - name: Publish
      run: hack/release.sh publish "$GITHUB_REF_NAME"
      env:
        GITHUB_TOKEN: ${{ github.token }}
