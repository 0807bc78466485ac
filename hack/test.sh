#!/usr/bin/env bash
# Runs one of the Makefile's test targets on the packages of PKG. More arguments go to go test.
#
# Go sorts the packages, so that none is left out: one whose tests can start a control plane is a cluster
# suite, and any other is a unit suite. `make test` and `make test-long` together run them all, except
# test/cluster, which needs pods and is left to hack/test-cluster.sh.
set -euo pipefail
CDPATH='' cd "$(dirname "$0")/.."

# The cluster suites that `make test` leaves to `make test-long`, unless PKG names packages.
long="test/chaos test/limits test/console test/disruption test/packaging test/compat test/migrate test/bench"
# The ones that `make race` leaves out, unless PKG names packages. They measure the controller, put a load on it
# that the race detector would only slow down, or spend their time starting control planes.
not_raced="test/chaos test/limits test/packaging test/compat test/bench test/disruption test/migrate test/controlplane internal/install"
# These start first, in this order, so that none of the slowest is left to run alone at the end.
slowest="test/e2e test/library $long"

target=$1
shift
read -r -a patterns <<<"${PKG:-./...}"
whole=
[ "${patterns[*]}" != ./... ] || whole=yes

among() { case " $2 " in *" $1 "*) ;; *) return 1 ;; esac }

runs_cluster_suite() {
	case $target in
	unit) return 1 ;;
	test) [ -z "$whole" ] || ! among "$1" "$long" ;;
	test-long) among "$1" "$long" ;;
	race) [ -z "$whole" ] || ! among "$1" "$not_raced" ;;
	esac
}

# The cluster suites often wait, so three packages at once keep two cores busy.
packages_at_once=3
case $target in
unit | test | test-long) flags=(-vet=off -timeout 20m) ;;
race)
	# With the race detector they wait less, and more of them at once would starve the controllers.
	flags=(-vet=off -timeout 30m -race -parallel 8) packages_at_once=2
	# A program with the race detector would otherwise sleep for a second as it exits.
	export GORACE="atexit_sleep_ms=0 ${GORACE:-}"
	;;
*) echo "test.sh: run make unit, make test, make test-long or make race" >&2 && exit 2 ;;
esac

module=$(go list -m)
# Each test binary is listed as PACKAGE.test, with all that it links.
binaries=$(go list -test -f '{{.ImportPath}} {{join .Deps " "}}' "${patterns[@]}" |
	awk -v module="$module" 'sub(/\.test$/, "", $1) {
		print ($1 == module ? "." : substr($1, length(module) + 2)), (index($0 " ", " " module "/test/controlplane ") ? "cluster" : "unit")
	}')

unit='' chosen='' cluster=''
while read -r package kind; do
	case $package in test/cluster | test/cluster/*) continue ;; esac
	if [ "$kind" = unit ] && [ "$target" != test-long ]; then
		unit="$unit ./$package"
	elif [ "$kind" = cluster ] && runs_cluster_suite "$package"; then
		chosen="$chosen $package"
	fi
done <<<"$binaries"
for package in $slowest $chosen; do
	if among "$package" "$chosen" && ! among "./$package" "$cluster"; then cluster="$cluster ./$package"; fi
done
[ -n "$unit$cluster" ] || { echo "test.sh: make $target has no tests in ${patterns[*]}" >&2 && exit 1; }

# Linking takes longer than most unit tests, and a quarter less time without garbage collection.
flags+=(-toolexec 'env GOGC=off GOMEMLIMIT=1500MiB')

failed=0
# shellcheck disable=SC2086 # $unit and $cluster are lists.
{
	[ -z "$unit" ] || go test "${flags[@]}" $unit "$@" || failed=1
	# Go's test cache cannot see which control plane a test ran against, hence -count=1.
	[ -z "$cluster" ] || go test "${flags[@]}" -count=1 -p "$packages_at_once" $cluster "$@" || failed=1
}
# The image builder's test builds Chandler, which the test cache cannot see either.
if [ -n "$whole" ] && [ "$target" = test ]; then
	for folder in ${MODULES:-}; do
		go test -C "$folder" "${flags[@]}" -count=1 ./... "$@" || failed=1
	done
fi

# Without -v, go test does not say what it skipped.
# note_skip "PACKAGE..." MESSAGE COMMAND... prints the message if one of the packages ran and the command fails.
note_skip() {
	local packages=$1 message=$2 package
	shift 2
	for package in $packages; do
		if among "./$package" "$cluster"; then
			"$@" >/dev/null || echo "SKIPPED: $message"
			return
		fi
	done
}
note_skip test/monitoring "the tests of the alert rules need promtool" hack/promtool.sh --version
note_skip "test/postgres test/compat" "the tests of the PostgreSQL broker need PostgreSQL 14 or later" hack/postgres.sh
note_skip test/console "the tests of the console in a browser need Chromium or Chrome" hack/chromium.sh
note_skip test/compat "the compatibility tests need the git history" hack/released.sh --check
exit "$failed"
