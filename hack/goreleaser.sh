#!/usr/bin/env bash
# Runs a pinned GoReleaser, with the syft that it writes SBOMs with. Both come from conda-forge, or else from PATH.
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"

goreleaser=2.11.2
syft=1.44.0

obtain() { from_conda "$1" "goreleaser syft" "goreleaser=$goreleaser" "syft=$syft"; }

if folder=$(provide "goreleaser-$goreleaser-syft-$syft" obtain "goreleaser syft"); then
	PATH=$folder:$PATH
elif ! { command -v goreleaser && command -v syft; } >/dev/null; then
	die "install micromamba, mamba or conda, or put GoReleaser $goreleaser and syft $syft on PATH"
fi
exec goreleaser "$@"
