#!/usr/bin/env bash
# Runs a pinned promtool from conda-forge, or else the one on PATH. Exits with 3 if there is neither.
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"

version=2.34

obtain() { from_conda "$1" promtool "prometheus=$version"; }

if folder=$(provide "promtool-$version" obtain promtool); then
	exec "$folder/promtool" "$@"
elif command -v promtool >/dev/null; then
	exec promtool "$@"
fi
say "promtool.sh: install promtool (it comes with Prometheus), or micromamba, mamba or conda to fetch it"
exit 3
