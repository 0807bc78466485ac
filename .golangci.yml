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
        # These are the layers of docs/architecture.md, from the top down.
        clients:
          list-mode: lax
          files:
            - "**/internal/{cli,console,actions,validate,migrate,manifest,check,brokers}/**"
            - "!$test"
          deny:
            - {pkg: github.com/chandler-catalog/chandler/internal/controller, desc: clients use rules and record instead}
        controller:
          list-mode: lax
          files:
            - "**/internal/controller/**"
            - "!$test"
          allow:
            - github.com/chandler-catalog/chandler/internal/controller
            - github.com/chandler-catalog/chandler/internal/rules
            - github.com/chandler-catalog/chandler/internal/lifecycle
            - github.com/chandler-catalog/chandler/internal/record
            - github.com/chandler-catalog/chandler/internal/store
            - github.com/chandler-catalog/chandler/internal/install
            - github.com/chandler-catalog/chandler/internal/catalog
            - github.com/chandler-catalog/chandler/internal/parameters
            - github.com/chandler-catalog/chandler/internal/credentials
            - github.com/chandler-catalog/chandler/internal/condition
            - github.com/chandler-catalog/chandler/internal/naming
            - github.com/chandler-catalog/chandler/internal/workload
            - github.com/chandler-catalog/chandler/internal/text
            - github.com/chandler-catalog/chandler/internal/memlimit
            - github.com/chandler-catalog/chandler/internal/timing
            - github.com/chandler-catalog/chandler/internal/yamlsize
          deny:
            - {pkg: github.com/chandler-catalog/chandler/internal, desc: the controller imports no client}
        controller-parts:
          list-mode: lax
          files:
            - "**/internal/controller/{reconciler,tracker,limits,kube,connection,shard,lease,requester,metrics}/**"
            - "!$test"
          deny:
            - {pkg: github.com/chandler-catalog/chandler/internal/controller/broker, desc: shared parts import no single kind}
            - {pkg: github.com/chandler-catalog/chandler/internal/controller/instance, desc: shared parts import no single kind}
            - {pkg: github.com/chandler-catalog/chandler/internal/controller/binding, desc: shared parts import no single kind}
        core:
          list-mode: lax
          files:
            - "**/internal/{rules,lifecycle,record,store,install,catalog,parameters,credentials,condition,naming,workload}/**"
            - "!$test"
          allow:
            - github.com/chandler-catalog/chandler/internal/rules
            - github.com/chandler-catalog/chandler/internal/lifecycle
            - github.com/chandler-catalog/chandler/internal/record
            - github.com/chandler-catalog/chandler/internal/store
            - github.com/chandler-catalog/chandler/internal/install
            - github.com/chandler-catalog/chandler/internal/catalog
            - github.com/chandler-catalog/chandler/internal/parameters
            - github.com/chandler-catalog/chandler/internal/credentials
            - github.com/chandler-catalog/chandler/internal/condition
            - github.com/chandler-catalog/chandler/internal/naming
            - github.com/chandler-catalog/chandler/internal/workload
            - github.com/chandler-catalog/chandler/internal/text
            - github.com/chandler-catalog/chandler/internal/memlimit
            - github.com/chandler-catalog/chandler/internal/timing
            - github.com/chandler-catalog/chandler/internal/yamlsize
          deny:
            - {pkg: github.com/chandler-catalog/chandler/internal, desc: the core imports no client or controller}
        no-io:
          list-mode: lax
          files:
            - "**/internal/{rules,lifecycle,record,catalog,parameters,credentials,condition,naming,workload}/**"
            - "!$test"
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: these packages do no I/O}
            - {pkg: k8s.io/client-go, desc: these packages do no I/O}
        base:
          list-mode: lax
          files:
            - "**/{api,osb,control}/**"
            - "**/internal/{text,memlimit,timing,yamlsize,version}/**"
            - "!$test"
          allow:
            - github.com/chandler-catalog/chandler/internal/text
            - github.com/chandler-catalog/chandler/internal/memlimit
            - github.com/chandler-catalog/chandler/internal/timing
            - github.com/chandler-catalog/chandler/internal/yamlsize
          deny:
            - {pkg: github.com/chandler-catalog/chandler/internal, desc: the base imports nothing above it}
        protocol:
          files: ["**/osb/**"]
          deny:
            - {pkg: k8s.io, desc: the protocol package stands without Kubernetes}
            - {pkg: sigs.k8s.io, desc: the protocol package stands without Kubernetes}
        program-size:
          files: ["!$test", "!**/test/**"]
          deny:
            - {pkg: k8s.io/client-go/kubernetes$, desc: "the whole clientset adds 12 MB to the program: use one group's typed client"}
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
