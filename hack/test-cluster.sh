#!/usr/bin/env bash
# Builds the images that test/cluster needs, and runs it on a cluster with pods. Arguments go to go test.
# The cluster is one of these, and never that of KUBECONFIG or ~/.kube/config:
#
#   CHANDLER_KIND=NAME                                a kind cluster
#   CHANDLER_CLUSTER=KUBECONFIG CHANDLER_REGISTRY=R   any cluster, which pulls what is pushed under R/chandler-test
#   neither                                           a node that hack/node.sh starts, and whose own tests then run too
#
# Exits with 3 if no cluster is named and this machine cannot run a node.
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"
CDPATH='' cd "$(dirname "$0")/.."
# These would change what `make image` does, here and in the tutorial.
unset MAKEFLAGS PLATFORMS PUSH VERSION

case ${CHANDLER_KIND:+kind}:${CHANDLER_CLUSTER:+cluster}:${CHANDLER_REGISTRY:+registry} in
kind::) loader=kind needed="kind kubectl" ;;
:cluster:registry) loader=registry needed=kubectl ;;
::) loader=ctr needed='' ;;
*) die "set either CHANDLER_KIND, or both CHANDLER_CLUSTER and CHANDLER_REGISTRY, or none of them" ;;
esac
for program in $needed; do command -v "$program" >/dev/null || die "install $program, and run this again"; done
[ "$(uname -s)" = Linux ] || die "the test images are made from this machine's programs, so it must run Linux"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP

case $loader in
kind) kind get kubeconfig --name "$CHANDLER_KIND" >"$work/kubeconfig" ;;
registry) [ -f "$CHANDLER_CLUSTER" ] || die "CHANDLER_CLUSTER is \"$CHANDLER_CLUSTER\"; set it to the path of a kubeconfig file" ;;
ctr)
	hack/node.sh check || {
		status=$?
		say "To use another cluster, set CHANDLER_KIND, or CHANDLER_CLUSTER and CHANDLER_REGISTRY. See CONTRIBUTING.md."
		exit $status
	}
	;;
esac

platform=linux/$(go env GOHOSTARCH)
mkdir "$work/images" "$work/app"
make --silent build image PLATFORMS="$platform" >/dev/null
cp -R dist/image "$work/images/chandler"

release=$(grep -Ev '^(#|$)' test/compat/releases.txt | tail -n 1)
source=$(hack/released.sh "$release")/source || die "the upgrade test needs release $release"
if ! grep -qs sha256 "$source/dist/image/index.json"; then
	say "Building the image of release $release (once)..."
	make --silent -C "$source" image PLATFORMS="$platform" VERSION="$release" >/dev/null
fi
cp -R "$source/dist/image" "$work/images/released"
ln -s "$source/charts/chandler" "$work/released-chart"

CGO_ENABLED=0 go build -trimpath -o "$work/app/app" ./test/cluster/app
hack/cluster/image.sh pack "$work/images/app" "$work/app" /app
hack/cluster/image.sh postgres "$work/images/postgres"

if [ $loader != ctr ]; then
	hack/cluster/suite.sh $loader "$work" "$@"
	exit
fi

# Go can download nothing in the node.
go list -deps -test ./test/cluster >/dev/null
failed=0
hack/node.sh run hack/cluster/suite.sh ctr "$work" "$@" || failed=1
go test -vet=off -count=1 -timeout 20m ./test/cluster/node "$@" -node.enabled || failed=1
exit $failed
