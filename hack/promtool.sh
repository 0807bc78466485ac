#!/usr/bin/env bash
# Runs the promtool on PATH, or else one unpacked from Debian's or Ubuntu's package, which needs no root.
# Exits with 3 if there is neither. The package of Prometheus on conda-forge holds no promtool.
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"

obtain() {
	# Before Debian 13 it is part of the server's package.
	from_apt "$1" promtool 2>/dev/null || from_apt "$1" prometheus || return 1
	mv "$1/apt/files/usr/bin/promtool" "$1/" && rm -rf "$1/apt"
}

if command -v promtool >/dev/null; then
	exec promtool "$@"
elif folder=$(provide promtool obtain promtool); then
	exec "$folder/promtool" "$@"
fi
say "promtool.sh: install promtool, which comes with Prometheus"
exit 3
