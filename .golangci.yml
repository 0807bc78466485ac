version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocritic
    - gosec
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        protocol:
          files: ["**/osb/**"]
          deny:
            - {pkg: k8s.io, desc: the protocol package stands without Kubernetes}
            - {pkg: sigs.k8s.io, desc: the protocol package stands without Kubernetes}
        real-parts:
          deny:
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client/fake, desc: use test/controlplane}
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: use test/controlplane}
    exhaustive:
      default-signifies-exhaustive: true
    gosec:
      excludes:
        - G104 # errcheck reports unchecked errors.
        - G304 # Reading the files that a user names is the job.
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests hold made-up passwords, run programs and seed their randomness.
      - path: (_test\.go$|^test/)
        linters: [gosec]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
