#!/usr/bin/env bash
# Builds an earlier release from git history, once, and prints the folder that holds its source and its binary:
#   hack/released.sh COMMIT    prints FOLDER, with FOLDER/source and FOLDER/chandler
#   hack/released.sh --check   builds nothing, and looks for every release in test/compat/releases.txt
# Exits with 3 if the history lacks a release, as that of a shallow clone or a tarball does.
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"
CDPATH='' cd "$(dirname "$0")/.."

resolve() {
	git rev-parse --quiet --verify "$1^{commit}" 2>/dev/null && return
	say "Release $1 is not in the git history. Use a full clone, or run: git fetch --unshallow --tags"
	exit 3
}

[ $# = 1 ] || die "name a commit or a tag, or give --check"
if [ "$1" = --check ]; then
	while read -r release; do
		case $release in '' | '#'*) ;; *) resolve "$release" >/dev/null ;; esac
	done <test/compat/releases.txt
	exit
fi
commit=$(resolve "$1")

# No flag here changes how a package is compiled, so the dependencies come from the build cache that the tests fill.
build() {
	say "Building release $commit (once)..."
	mkdir "$1/source" && git archive "$commit" | tar -x -C "$1/source" &&
		(cd -P "$1/source" && GOWORK=off go build -buildvcs=false -ldflags='-s -w' -o ../chandler ./cmd/chandler >&2)
}

provide "release-$commit" build chandler || die "could not build release $1"
