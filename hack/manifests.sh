#!/usr/bin/env bash
# Writes the files of config/ that come from the chart, for those who do not use Helm: the plain manifests, the
# alert rules and the dashboard. Also copies the PostgreSQL broker's schema into the chart's, so that Helm checks its configuration.
# With --check, changes nothing and fails if they are out of date.
set -euo pipefail
CDPATH='' cd "$(dirname "$0")/.."

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

# postgresConfig is the last definition of the chart's schema. All before it is written by hand.
schema=charts/chandler/values.schema.json
config=internal/brokers/postgres/config.schema.json
updated=$(
	sed '/^    "postgresConfig": {$/q' "$schema"
	echo "      \"\$comment\": \"Copied from $config by make generate. DO NOT EDIT.\","
	sed -e 1d -e '/^  ".schema":/d' -e 's|"#/definitions/|"#/definitions/postgresConfig/definitions/|g' -e 's/^./    &/' "$config"
	printf '  }\n}\n'
)
if [ "${1:-}" != --check ]; then
	printf '%s\n' "$updated" >"$schema"
elif ! printf '%s\n' "$updated" | diff -u "$schema" -; then
	echo "The chart's schema lacks a change to the PostgreSQL broker's. Run: make generate" >&2
	exit 1
fi

cp -R charts/chandler/files/monitoring "$fresh/"

# render KUBERNETES HELM-FLAG...
# The controller's namespace outlives an uninstall, as it does with Helm: it holds the lease, and may hold an operator's Secrets.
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
		    chandler.dev/uninstall: keep
		  annotations:
		    argocd.argoproj.io/sync-options: Delete=false,Prune=false
		    kustomize.toolkit.fluxcd.io/prune: disabled
	EOF
	# Versions of helm differ in the blank lines between documents.
	hack/helm.sh template chandler charts/chandler --namespace chandler-system --kube-version "$@" |
		awk '/^$/ { blank = blank "\n"; next } /^---$/ { blank = "" } { print blank $0; blank = "" }'
}
render 1.34 >"$fresh/install.yaml"
render 1.36 --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy >"$fresh/install-1.36.yaml"

if [ "${1:-}" = --check ]; then
	# The script for Argo CD is the one file of config/ that is not generated.
	if ! diff -ru -x argocd config "$fresh"; then
		echo "The files of config/ differ from the chart, which is their source. Make any change in charts/chandler, and run: make generate" >&2
		exit 1
	fi
	exit
fi

cp -R "$fresh"/* config/
