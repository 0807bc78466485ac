#!/usr/bin/env bash
# Copies the CRDs, policies, roles and monitoring files of config/ into the chart, and renders the chart as
# plain manifests. With --check, changes nothing and fails if they are out of date.
set -euo pipefail
CDPATH='' cd "$(dirname "$0")/.."

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

chart=$fresh/chandler
cp -R charts/chandler "$chart"
rm -rf "$chart/files"
mkdir -p "$chart/files/monitoring"
cp -R config/crd config/policy config/rbac "$chart/files/"
for file in config/monitoring/alerts.yaml config/monitoring/dashboard.json; do
	[ ! -e "$file" ] || cp "$file" "$chart/files/monitoring/"
done
find "$chart/files" -type d -empty -delete

# render KUBERNETES HELM-FLAG...
render() {
	cat <<-EOF
		# Chandler for Kubernetes $1 and later. Generated from charts/chandler by make generate. DO NOT EDIT.
		# To uninstall and keep every service: kubectl delete --filename FILE --selector chandler.dev/uninstall!=keep
		apiVersion: v1
		kind: Namespace
		metadata:
		  name: chandler-system
		  labels:
		    pod-security.kubernetes.io/enforce: restricted
	EOF
	# Versions of helm differ in the blank lines between documents.
	hack/helm.sh template chandler "$chart" --namespace chandler-system --kube-version "$@" |
		awk '/^$/ { blank = blank "\n"; next } /^---$/ { blank = "" } { print blank $0; blank = "" }'
}
render 1.34 >"$fresh/install.yaml"
render 1.36 --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy >"$fresh/install-1.36.yaml"

if [ "${1:-}" = --check ]; then
	if ! { diff -ru charts/chandler/files "$chart/files" && diff -u {config,"$fresh"}/install.yaml && diff -u {config,"$fresh"}/install-1.36.yaml; }; then
		echo "The chart's files or the plain manifests are out of date. Run: make generate" >&2
		exit 1
	fi
	exit
fi

rm -rf charts/chandler/files
cp -R "$chart/files" charts/chandler/
cp "$fresh"/install*.yaml config/
