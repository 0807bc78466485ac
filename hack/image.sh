#!/usr/bin/env bash
# Builds a static binary for each of PLATFORMS, with VERSION as its version, and wraps them in an image. It needs only Go.
# The Makefile gives the variables their defaults.
#
#   image.sh PATH [FLAG...]   writes an OCI layout to PATH and PATH.tar; the flags go to the program in hack/image
set -euo pipefail
CDPATH='' cd "$(dirname "$0")/.."

die() { echo "image.sh: $*" >&2; exit 1; }

[ $# -gt 0 ] || die "run make image"
out=$PWD/$1
shift
[[ ${VERSION:-} =~ ^[A-Za-z0-9][A-Za-z0-9._+-]*$ ]] || die "VERSION is \"${VERSION:-}\"; use letters, digits and . _ + -"
PLATFORMS=${PLATFORMS:-}
read -r -a platforms <<<"${PLATFORMS//,/ }"
[ ${#platforms[@]} -gt 0 ] || die "PLATFORMS is empty; name some, as in: linux/amd64 linux/arm64"
for platform in "${platforms[@]}"; do
	go tool dist list | grep -Fx "$platform" >/dev/null || die "Go has no platform \"$platform\"; see: go tool dist list"
	[ "${platform%/*}" = linux ] || die "an image is for linux, not $platform"
done

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

binaries=()
for platform in "${platforms[@]}"; do
	arch=${platform#*/}
	echo "Building $platform..." >&2
	# .goreleaser.yaml has the same flags. make snapshot fails if the two builds differ.
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -o "$stage/$arch" \
		-ldflags "-s -w -X github.com/chandler-catalog/chandler/internal/version.release=$VERSION" ./cmd/chandler
	binaries+=("$platform=$stage/$arch")
done

go run -C hack/image . -out "$out" -archive "$out.tar" -version "$VERSION" "$@" "${binaries[@]}"
