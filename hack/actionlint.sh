#!/usr/bin/env bash
# Runs a pinned actionlint, from conda-forge where that works, or else built with Go.
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"

version=1.7.12

obtain() {
	from_conda "$1" actionlint "actionlint=$version" && return
	from_go "$1" github.com/rhysd/actionlint/cmd/actionlint "$version"
}

folder=$(provide "actionlint-$version" obtain actionlint) || die "could not install actionlint $version"
exec "$folder/actionlint" "$@"
