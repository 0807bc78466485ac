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
	apt-get "${own[@]}" update >&2 || exit 1
	# Before Debian 13 it is part of the server's package.
	apt-get "${own[@]}" download promtool >/dev/null 2>&1 || apt-get "${own[@]}" download prometheus >&2 || exit 1
	dpkg-deb --extract prom*.deb apt/files && mv apt/files/usr/bin/promtool . && rm -rf apt prom*.deb
)

if command -v promtool >/dev/null; then
	exec promtool "$@"
elif folder=$(provide promtool obtain promtool); then
	exec "$folder/promtool" "$@"
fi
say "promtool.sh: install promtool, which comes with Prometheus"
exit 3
