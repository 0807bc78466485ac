#!/usr/bin/env bash
# Runs a pinned helm, from conda-forge where that works, or else built with Go.
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"

fetched=4.2.0
built=4.2.4

obtain() {
	from_conda "$1" helm "kubernetes-helm=$fetched" && return
	from_go "$1" helm.sh/helm/v4/cmd/helm "$built"
}

folder=$(provide "helm-$fetched-$built" obtain helm) || die "could not install helm"
exec "$folder/helm" "$@"
