# The binaries, checksums, SBOMs, krew manifest and GitHub release. Run it through hack/release.sh, which builds the
# chart and the image first, and sets the variables that are read here.
version: 2
project_name: chandler
dist: dist/release

snapshot:
  version_template: "{{ .Env.VERSION }}"

builds:
- main: ./cmd/chandler
  # hack/release.sh reads and narrows this list, so keep it on one line.
  targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
  # hack/image.sh has the same flags, so that the image holds the same binary, and the SBOM describes both.
  env: [CGO_ENABLED=0]
  flags: [-trimpath]
  ldflags: ["-s -w -X github.com/chandler-catalog/chandler/internal/version.release={{ .Version }}"]
  mod_timestamp: "{{ .CommitTimestamp }}"

archives:
- name_template: "chandler-{{ .Version }}-{{ .Os }}-{{ .Arch }}"
  formats: [tar.gz]
  format_overrides:
  - goos: windows
    formats: [zip]
  files: [LICENSE]

sboms:
- artifacts: archive
  documents: ["{{ .ArtifactName }}.spdx.json"]
  args: [$artifact, --source-name, chandler, --source-version, "{{ .Version }}", --output, spdx-json=$document]
  env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: SHA256SUMS
  extra_files:
  - glob: dist/stage/chandler-*.tgz

krews:
- homepage: https://github.com/{{ .Env.GITHUB_REPOSITORY }}
  url_template: https://github.com/{{ .Env.GITHUB_REPOSITORY }}/releases/download/v{{ .Version }}/{{ .ArtifactName }}
  short_description: Order services and get their credentials
  description: |
    The command line of Chandler, a service catalog for Kubernetes that speaks
    the Open Service Broker API. Browse the catalog, order a service such as a
    database, and get its credentials in a Secret.
  caveats: Most commands need a cluster on which Chandler is installed.
  # The manifest is attached to the release, and sent to no index.
  skip_upload: true

release:
  prerelease: auto
  extra_files:
  - glob: dist/stage/chandler-*.tgz
  - glob: dist/release/krew/chandler.yaml
  header: |
    ```sh
    helm install chandler {{ .Env.RELEASE_CHARTS }}/chandler --version {{ .Version }} --namespace chandler-system --create-namespace
    kubectl krew install --manifest-url https://github.com/{{ .Env.GITHUB_REPOSITORY }}/releases/download/{{ .Tag }}/chandler.yaml
    ```

    The image is `{{ .Env.RELEASE_IMAGE }}:{{ .Version }}`.
