#!/usr/bin/env bash
# Writes the deep copies of api/v1, its CRDs and its reference, and the CLI reference.
# With --check, changes nothing and fails if they are out of date.
set -euo pipefail
CDPATH='' cd "$(dirname "$0")/.."

crds=charts/chandler/files/crd
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

generator=$(go tool -C hack/tools -n controller-gen)
"$generator" object crd paths=./api/v1 output:object:dir="$fresh/api" output:crd:dir="$fresh/crd"
documenter=$(go tool -C hack/tools -n crd-ref-docs)
"$documenter" --log-level WARN --source-path api/v1 --max-depth 30 --config hack/apidoc/config.yaml \
	--renderer markdown --templates-dir hack/apidoc --output-path "$fresh/api-reference.md"

if [ "${1:-}" = --check ]; then
	if ! { diff -u api/v1/zz_generated.deepcopy.go "$fresh/api/zz_generated.deepcopy.go" && diff -ru "$crds" "$fresh/crd" &&
		diff -u docs/api-reference.md "$fresh/api-reference.md" && go run ./hack/clidoc | diff -u docs/cli-reference.md -; }; then
		echo "Generated files are out of date. Run: make generate" >&2
		exit 1
	fi
	exit
fi

mkdir -p "$crds"
cp "$fresh/api/zz_generated.deepcopy.go" api/v1/
cp "$fresh/api-reference.md" docs/
cp "$fresh"/crd/*.yaml "$crds/"
for file in "$crds"/*.yaml; do
	[ -e "$fresh/crd/$(basename "$file")" ] || rm "$file"
done

# This comes last, since it builds the command, which needs the deep copies.
go run ./hack/clidoc >"$fresh/cli-reference.md"
cp "$fresh/cli-reference.md" docs/
