#!/usr/bin/env bash
# Runs the pinned golangci-lint, from conda-forge where that works, or else built with Go.
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"

version=2.12.2
# The linter cannot read the standard library of a Go that is newer than its own.
go_version=$(go env GOVERSION | sed -E 's/.*(go[0-9]+\.[0-9]+).*/\1/')

obtain() {
	if from_conda "$1" golangci-lint "golangci-lint=$version"; then
		case $("$1/golangci-lint" version 2>&1) in *" $go_version"*) return ;; esac
	fi
	from_go "$1" github.com/golangci/golangci-lint/v2/cmd/golangci-lint "$version"
}

folder=$(provide "golangci-lint-$version-$go_version" obtain golangci-lint) || die "could not install golangci-lint $version"
# Cached findings carry the paths of the checkout that made them, which another's exclusions would miss.
checkout=$(CDPATH='' cd "$(dirname "$0")/.." && pwd)
export GOLANGCI_LINT_CACHE=${GOLANGCI_LINT_CACHE:-$checkout/bin/.lint-cache}
exec "$folder/golangci-lint" "$@"
