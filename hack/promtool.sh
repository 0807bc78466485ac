#!/usr/bin/env bash
# Runs the promtool on PATH, or else one unpacked from Debian's or Ubuntu's package, which needs no root.
# Exits with 3 if there is neither. The package of Prometheus on conda-forge holds no promtool.
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"

obtain() (
	command -v apt-get >/dev/null && cd "$1" && mkdir -p apt/lists/partial || exit 1
	say "Fetching promtool with apt (once)..."
	own=(-qq -o "Dir::State::Lists=$1/apt/lists" -o "Dir::Cache=$1/apt" -o "APT::Sandbox::User=$(id -un)")
	apt-get "${own[@]}" update >&2 && apt-get "${own[@]}" download promtool >&2 &&
		dpkg-deb --extract promtool_*.deb apt/files && mv apt/files/usr/bin/promtool . && rm -rf apt promtool_*.deb
)

if command -v promtool >/dev/null; then
	exec promtool "$@"
elif folder=$(provide promtool obtain promtool); then
	exec "$folder/promtool" "$@"
fi
say "promtool.sh: install promtool, which comes with Prometheus"
exit 3
