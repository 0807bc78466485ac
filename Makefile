# The packages that test, race, vet and lint cover, as in: make lint PKG=./osb/...
PKG ?= ./...
# More flags for go test, as in: make test TESTFLAGS='-run Bind -v'
TESTFLAGS ?=
# What image and dist build. PUSH=REGISTRY/REPOSITORY:TAG also pushes the image.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
image: PLATFORMS ?= linux/amd64 linux/arm64
dist: PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# The image builder is a module of its own, which only the whole of test, vet and lint covers.
WHOLE = $(filter ./...,$(PKG))

.PHONY: help build image dist test race simulate chaos bench demo controlplane generate check-generated lint vet

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/chandler
	go build -o bin/chandler ./cmd/chandler

image: ## Write the container image to dist/image (PLATFORMS, VERSION, PUSH)
	VERSION='$(VERSION)' PLATFORMS='$(PLATFORMS)' PUSH='$(PUSH)' hack/release.sh image

dist: ## Write binaries and their checksums to dist/bin (PLATFORMS, VERSION)
	VERSION='$(VERSION)' PLATFORMS='$(PLATFORMS)' hack/release.sh dist

# Go's test cache cannot see which control plane a test ran against, hence -count=1.
test: controlplane ## Run every test, end-to-end ones included
	go test -count=1 -timeout 20m $(TESTFLAGS) $(PKG)
	$(if $(WHOLE),@hack/promtool.sh --version >/dev/null || echo 'SKIPPED: the tests of the alert rules need promtool')
	$(if $(WHOLE)$(findstring test/postgres,$(PKG)),@hack/postgres.sh >/dev/null || echo 'SKIPPED: the tests of the PostgreSQL broker need PostgreSQL 14 or later')
	$(if $(WHOLE)$(findstring test/console,$(PKG)),@hack/chromium.sh >/dev/null || echo 'SKIPPED: the tests of the console in a browser need Chromium or Chrome')
	$(if $(WHOLE),go test -C hack/image -count=1 $(TESTFLAGS) .)

race: controlplane ## Run every test under the race detector
	go test -race -count=1 -timeout 30m $(TESTFLAGS) $(PKG)

chaos: controlplane ## Kill the controller 50 times or more under 200 pairs or more (TESTFLAGS=-chaos.seed=N picks the seed)
	go test -count=1 -timeout 30m -v ./test/chaos -chaos.pairs=200 -chaos.kills=50 $(TESTFLAGS)

# ROWS picks some of the benchmark's rows, as in: make bench ROWS='200-pairs|catalog' RUNS=1
ROWS ?= .
RUNS ?= 3
bench: controlplane ## Measure the controller against the API server's own limit (ROWS, RUNS)
	go test -count=1 -timeout 0 -run '^$$' -bench 'Fleet/^($(ROWS))' -benchtime 1x ./test/bench -bench.runs=$(RUNS) $(TESTFLAGS)

# HISTORIES counts for instances and again for bindings. A seed of 0 is a new one each time.
HISTORIES ?= 1000000
SEED ?= 0
simulate: ## Run the lifecycle through two million random histories
	go test -count=1 -timeout 0 -v ./test/simulation -rapid.checks=$(HISTORIES) -rapid.seed=$(SEED)

demo: controlplane ## Go from a broker to working credentials on a local control plane
	go build -o bin/demo ./examples/demo
	@exec bin/demo

controlplane: ## Fetch or build etcd and Kubernetes, once (CHANDLER_KUBERNETES=1.34 or 1.37 picks one)
	@hack/controlplane.sh >/dev/null

generate: ## Write the deep copies, the CRDs, the chart's files and the plain manifests
	hack/generate.sh
	hack/manifests.sh

check-generated: ## Fail if the generated files are out of date
	hack/generate.sh --check
	hack/manifests.sh --check

lint: ## Run golangci-lint
	hack/golangci-lint.sh run $(PKG)
	$(if $(WHOLE),cd hack/image && ../golangci-lint.sh run)

vet: ## Run go vet
	go vet $(PKG)
	$(if $(WHOLE),go vet -C hack/image .)
