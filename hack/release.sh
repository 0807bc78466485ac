#!/usr/bin/env bash
# Builds static binaries for PLATFORMS, named as VERSION. The Makefile gives the variables their defaults.
#
#   release.sh dist    writes the binaries and SHA256SUMS to dist/bin
#   release.sh image   writes an OCI layout to dist/image, and pushes it to PUSH if that is set
set -euo pipefail
CDPATH='' cd "$(dirname "$0")/.."

die() { echo "release.sh: $*" >&2; exit 1; }

case ${1:-} in dist | image) ;; *) die "run make dist or make image" ;; esac
[[ ${VERSION:-} =~ ^[A-Za-z0-9][A-Za-z0-9._+-]*$ ]] || die "VERSION is \"${VERSION:-}\"; use letters, digits and . _ + -"
read -r -a platforms <<<"${PLATFORMS//,/ }"
[ ${#platforms[@]} -gt 0 ] || die "PLATFORMS is empty; name some, as in: linux/amd64 linux/arm64"
for platform in "${platforms[@]}"; do
	go tool dist list | grep -Fx "$platform" >/dev/null || die "Go has no platform \"$platform\"; see: go tool dist list"
	[ "$1" = dist ] || [ "${platform%/*}" = linux ] || die "an image is for linux, not $platform"
done

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

binaries=()
for platform in "${platforms[@]}"; do
	os=${platform%/*} arch=${platform#*/}
	file=$stage/chandler-$VERSION-$os-$arch
	[ "$os" != windows ] || file=$file.exe
	echo "Building $platform..." >&2
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -o "$file" \
		-ldflags "-s -w -X github.com/chandler-catalog/chandler/internal/version.release=$VERSION" ./cmd/chandler
	binaries+=("$platform=$file")
done

if [ "$1" = image ]; then
	go run -C hack/image . -out "$PWD/dist/image" -version "$VERSION" -push "${PUSH:-}" "${binaries[@]}"
	exit
fi

rm -rf dist/bin
mkdir -p dist/bin
cp "$stage"/* LICENSE dist/bin/
cd dist/bin
if command -v sha256sum >/dev/null; then sha256sum chandler-*; else shasum -a 256 chandler-*; fi | tee SHA256SUMS
