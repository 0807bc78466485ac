# The packages that the tests, vet and lint cover, as in: make lint PKG=./osb/...
PKG ?= ./...
# More flags for go test, as in: make test TESTFLAGS='-run Bind -v'
TESTFLAGS ?=
# What image builds. PUSH=REGISTRY/REPOSITORY:TAG also pushes the image.
# The image's tag is VERSION if you give one, and otherwise the tag that the chart runs by default.
IMAGE_TAG := $(VERSION)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
image: PLATFORMS ?= linux/amd64 linux/arm64
# Some tools are modules of their own, which the tests, vet and lint cover only when PKG is everything.
MODULES = $(if $(filter ./...,$(PKG)),$(foreach module,$(dir $(wildcard hack/*/go.mod)),$(if $(shell find $(module) -name '*.go'),$(module))))

.PHONY: help build image snapshot unit test test-long test-cluster race simulate chaos bench demo controlplane generate check-generated lint actionlint vet

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/chandler
	go build -o bin/chandler ./cmd/chandler

image: ## Write the container image to dist/image and dist/image.tar (PLATFORMS, VERSION, PUSH)
	VERSION='$(VERSION)' PLATFORMS='$(PLATFORMS)' hack/image.sh dist/image -tag '$(IMAGE_TAG)' -push '$(PUSH)'

snapshot: ## Build and check a whole release in dist/release, and publish nothing (PLATFORMS)
	PLATFORMS='$(PLATFORMS)' hack/release.sh snapshot

# hack/test.sh says which packages each of these four runs.
RUN_TESTS = @PKG='$(PKG)' MODULES='$(MODULES)' hack/test.sh $@ $(TESTFLAGS)

unit: ## Run the tests that need no cluster, unless Go has their result cached
	$(RUN_TESTS)

test: controlplane ## Run the unit and the end-to-end tests
	$(RUN_TESTS)

test-long: controlplane ## Run the long suites, which are all that test leaves out
	$(RUN_TESTS)

test-cluster: ## Run the real image and chart on a cluster with pods (see CONTRIBUTING.md)
	@hack/test-cluster.sh $(TESTFLAGS)

race: controlplane ## Run the tests, and some long suites, under the race detector
	$(RUN_TESTS)

chaos: controlplane ## Kill the controller 50 times or more under 200 pairs or more (TESTFLAGS=-chaos.seed=N picks the seed)
	go test -count=1 -timeout 30m -v ./test/chaos -chaos.pairs=200 -chaos.kills=50 $(TESTFLAGS)

# ROWS picks some of the benchmark's rows, as in: make bench ROWS='200-pairs|catalog' RUNS=1
ROWS ?= .
RUNS ?= 3
bench: controlplane ## Measure the controller against the API server's own limit (ROWS, RUNS)
	go test -count=1 -timeout 0 -run '^$$' -bench 'Fleet/^($(ROWS))' -benchtime 1x ./test/bench -bench.runs=$(RUNS) $(TESTFLAGS)

# HISTORIES counts for instances, for bindings and for tenancy. A seed of 0 is a new one each time.
HISTORIES ?= 1000000
SEED ?= 0
simulate: ## Run the lifecycle, the trust checks and the quota through three million random histories
	go test -count=1 -timeout 0 -parallel 4 -v ./test/simulation -rapid.checks=$(HISTORIES) -rapid.seed=$(SEED)

demo: controlplane ## Go from a broker to working credentials on a local control plane
	go build -o bin/demo ./examples/demo
	@exec bin/demo

controlplane: ## Fetch or build etcd and Kubernetes, once (CHANDLER_KUBERNETES=1.34 or 1.37 picks one)
	@hack/controlplane.sh >/dev/null

generate: ## Write the deep copies, the CRDs, the reference pages, and the files of config/ that come from the chart
	hack/generate.sh
	hack/manifests.sh

check-generated: ## Fail if the generated files are out of date
	hack/generate.sh --check
	hack/manifests.sh --check

lint: ## Run golangci-lint
	hack/golangci-lint.sh run $(PKG)
	@for module in $(MODULES); do (cd $$module && ../golangci-lint.sh run) || exit; done

actionlint: ## Check the GitHub workflows
	hack/actionlint.sh

vet: ## Run go vet
	go vet $(PKG)
	@for module in $(MODULES); do go vet -C $$module ./... || exit; done
