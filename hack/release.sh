#!/usr/bin/env bash
# Builds a release in dist/release: the chart, the image, and what .goreleaser.yaml describes. See docs/releasing.md.
#
#   release.sh snapshot      builds for PLATFORMS, checks the result, and publishes nothing
#   release.sh publish TAG   builds the tag, which must be checked out, and publishes it
#
# GITHUB_REPOSITORY (OWNER/NAME) and REGISTRY say where the release goes.
set -euo pipefail
CDPATH='' cd "$(dirname "$0")/.."

die() { echo "release.sh: $*" >&2; exit 1; }

# chart_field FIELD prints a field of Chart.yaml.
chart_field() { hack/helm.sh show chart charts/chandler | sed -n "s/^$1: //p"; }

# check_tag TAG fails unless the checkout is exactly that tag, and its chart has the tag's version.
check_tag() {
	[[ $1 =~ ^v([0-9]+\.[0-9]+\.[0-9]+)(-[0-9A-Za-z.-]+)?$ ]] || die "the tag is \"$1\"; write it as v1.2.3 or v1.2.3-rc.1"
	local number=${BASH_REMATCH[1]} field
	[ "$(git rev-parse --quiet --verify "refs/tags/$1^{commit}")" = "$(git rev-parse HEAD)" ] || die "the tag $1 is not checked out"
	[ -z "$(git status --porcelain)" ] || die "the checkout has changes that are not in $1; see: git status"
	for field in version appVersion; do
		[ "$(chart_field $field)" = "$number" ] ||
			die "$field in charts/chandler/Chart.yaml is not $number; set it, run make generate, commit, and tag that commit"
	done
}

# stage_chart writes a copy of the chart whose version and default image are the release's, and packages it.
stage_chart() {
	cp -R charts/chandler "$stage/"
	# The comment above the repository tells the user to build an image, so it goes too.
	sed -e '/^image:/,/^  repository:/{/^ *#/d;}' -e "/^image:/,/^  repository:/s|^  repository:.*|  repository: $image|" \
		charts/chandler/values.yaml >"$stage/chandler/values.yaml"
	hack/helm.sh package "$stage/chandler" --version "$VERSION" --app-version "$VERSION" --destination "$stage"
	local runs
	runs=$(hack/helm.sh template chandler "$chart" --kube-version 1.34 | sed -n 's/^ *image: "\(.*\)"$/\1/p' | sort -u)
	[ "$runs" = "$image:$VERSION" ] || die "the packaged chart runs \"$runs\", and not $image:$VERSION; see image in charts/chandler/values.yaml"
}

# build_image FLAG... builds the image for the platforms that are Linux.
build_image() { PLATFORMS=$linux hack/image.sh "$stage/image" -chart "$PWD/$stage/chandler" -tag "$VERSION" "$@"; }

mode=${1:-}
case $mode in
snapshot)
	VERSION=$(chart_field version)-snapshot.g$(git rev-parse --short HEAD)
	module=$(go list -m)
	GITHUB_REPOSITORY=${GITHUB_REPOSITORY:-${module#github.com/}}
	;;
publish)
	check_tag "${2:-}"
	VERSION=${2#v}
	[ -n "${GITHUB_REPOSITORY:-}" ] && [ -n "${GITHUB_TOKEN:-}" ] || die "set GITHUB_REPOSITORY and GITHUB_TOKEN, as the release workflow does"
	# A commit may have two tags, such as a candidate and the release.
	export GORELEASER_CURRENT_TAG=$2
	PLATFORMS=''
	;;
*) die "run make snapshot, or see docs/releasing.md" ;;
esac

# The open-source GoReleaser has no flag that picks a release's platforms, so it reads a configuration with only those.
[ -n "${PLATFORMS:-}" ] || PLATFORMS=$(sed -n 's/^  targets: \[\(.*\)\]$/\1/p' .goreleaser.yaml | tr _ /)
read -r -a platforms <<<"${PLATFORMS//,/ }"
targets='' linux=''
for platform in "${platforms[@]}"; do
	go tool dist list | grep -Fx "$platform" >/dev/null || die "Go has no platform \"$platform\"; see: go tool dist list"
	targets=${targets:+$targets, }${platform/\//_}
	[ "${platform%/*}" != linux ] || linux="$linux $platform"
done
[ -n "$linux" ] || die "PLATFORMS needs one for the image, such as linux/amd64"
goreleaser() { sed "s/^  targets: .*/  targets: [$targets]/" .goreleaser.yaml | hack/goreleaser.sh release --config - --clean --parallelism 1 "$@"; }

# A registry takes only lower-case names.
image=${REGISTRY:-ghcr.io}/$(printf %s "$GITHUB_REPOSITORY" | tr '[:upper:]' '[:lower:]')
charts=oci://${image%/*}/charts
export VERSION GITHUB_REPOSITORY RELEASE_IMAGE=$image RELEASE_CHARTS=$charts

# GoReleaser empties dist/release, so the chart and the image wait beside it.
stage=dist/stage
chart=$stage/chandler-$VERSION.tgz
rm -rf "$stage"
mkdir -p "$stage"
trap 'rm -rf "$stage"' EXIT

stage_chart
if [ "$mode" = publish ]; then
	# Each part is published after all that it refers to.
	build_image -push "$image:$VERSION"
	hack/helm.sh push "$chart" "$charts"
	goreleaser
else
	build_image
	goreleaser --snapshot
fi
mv "$chart" "$stage/image" "$stage/image.tar" dist/release/

[ "$mode" = publish ] || go test -C hack/image -vet=off -count=1 -run '^TestRelease' . -release "$PWD/dist/release"
