#!/usr/bin/env bash
# Prints a folder that holds etcd, kube-apiserver, kube-controller-manager and kubectl, from the first source that works:
#
#   1. KUBEBUILDER_ASSETS
#   2. conda-forge, if micromamba, mamba or conda is on PATH (Kubernetes 1.34, in about a minute)
#   3. a build of hack/controlplane (Kubernetes 1.37, in minutes)
#
# The second and the third share an etcd that is built from hack/controlplane. With conda-forge's, which is 3.4.16,
# Kubernetes answers a watch that names no resource version with "Too large resource version".
#
# CHANDLER_KUBERNETES=1.34 or 1.37 forces the second or the third. CHANDLER_CACHE moves the cache.
set -euo pipefail

hack=$(CDPATH='' cd "$(dirname "$0")" && pwd)
# shellcheck source=hack/cache.sh
. "$hack/cache.sh"

programs="etcd kube-apiserver kube-controller-manager kubectl"
required() { awk -v module="$1" '$1 == module { print $2 }' "$hack/controlplane/go.mod"; }
version=$(required k8s.io/kubernetes)
minor=${version#v}
minor=${minor%.*}
etcd=etcd-$(required go.etcd.io/etcd/server/v3)
fetched=kubernetes-1.34-$etcd
built=kubernetes-$version-$etcd

fetch() { from_conda "$1" "kube-apiserver kube-controller-manager kubectl" kubernetes-server=1.34 kubernetes-client=1.34 && add_etcd "$1"; }

build() {
	say "Building Kubernetes $version from source. This takes several minutes, once; with micromamba on PATH it takes about one."
	add_etcd "$1" &&
		compile "$1" kube-apiserver k8s.io/kubernetes/cmd/kube-apiserver &&
		compile "$1" kube-controller-manager k8s.io/kubernetes/cmd/kube-controller-manager &&
		compile "$1" kubectl k8s.io/kubernetes/cmd/kubectl
}

# add_etcd FOLDER
add_etcd() {
	local folder
	folder=$(provide "$etcd" build_etcd etcd) && cp "$folder/etcd" "$1/"
}

build_etcd() { compile "$1" etcd go.etcd.io/etcd/server/v3; }

# compile FOLDER PROGRAM PACKAGE
# Rarer garbage collection and no debug information make the compiler about a quarter faster on Kubernetes.
compile() {
	command -v go >/dev/null || die "building $2 needs Go on PATH"
	say "Building $2 (once)..."
	GOGC=400 GOWORK=off go build -C "$hack/controlplane" -v -o "$1/$2" -gcflags k8s.io/...=-dwarf=false \
		-ldflags "-s -w -X k8s.io/component-base/version.gitVersion=$version" "$3" 2>&1 | count_packages
}

# count_packages turns the package names of `go build -v` into a count, and lets errors through.
count_packages() {
	local line count=0
	while IFS= read -r line; do
		case $line in
		"go: downloading "*) ;;
		*[[:space:]:]*) say "$line" ;;
		*)
			count=$((count + 1))
			[ $((count % 100)) -ne 0 ] || say "      $count packages compiled, $SECONDS s so far"
			;;
		esac
	done
}

# shellcheck disable=SC2086 # $programs is a list.
case ${CHANDLER_KUBERNETES:-} in
1.34)
	provide "$fetched" fetch "$programs" || die "Kubernetes 1.34 comes from conda-forge, and needs a working micromamba, mamba or conda on PATH"
	exit
	;;
"$minor") ;;
"")
	if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
		if holds "$KUBEBUILDER_ASSETS" $programs; then
			CDPATH='' cd "$KUBEBUILDER_ASSETS" && pwd
			exit
		fi
		say "Ignoring KUBEBUILDER_ASSETS: it does not hold all of $programs."
	fi
	if find_conda >/dev/null; then
		provide "$fetched" fetch "$programs" && exit
		say "conda-forge did not provide a control plane, so Go will. CHANDLER_KUBERNETES=$minor skips the attempt."
	fi
	;;
*) die "CHANDLER_KUBERNETES is \"$CHANDLER_KUBERNETES\"; set it to 1.34 or $minor, or point KUBEBUILDER_ASSETS at another version" ;;
esac
provide "$built" build "$programs" || die "could not build Kubernetes $version"
