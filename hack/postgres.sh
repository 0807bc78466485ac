#!/usr/bin/env bash
# Prints a folder that holds PostgreSQL's initdb and postgres, version 14 or later, from the first source that works:
# PATH, Debian's folders, conda-forge. Exits with 3 if none does.
#
# CHANDLER_POSTGRES=old asks for 14 or 15, new for 16 or later, and a number for that major version.
set -euo pipefail

# PostgreSQL does not run as root, and nobody else can read root's home.
if [ "$(id -u)" = 0 ]; then
	CHANDLER_CACHE=${CHANDLER_CACHE:-/var/cache/chandler}
	umask 022
fi
# shellcheck source=hack/cache.sh
. "$(dirname "$0")/cache.sh"

case ${CHANDLER_POSTGRES:-} in
"") lowest=14 highest=99 fetched=18 ;;
old) lowest=14 highest=15 fetched=14 ;;
new) lowest=16 highest=99 fetched=18 ;;
1[4-9] | [2-9][0-9]) lowest=$CHANDLER_POSTGRES highest=$lowest fetched=$lowest ;;
*) die "CHANDLER_POSTGRES is \"$CHANDLER_POSTGRES\"; set it to old, new or a major version from 14 up" ;;
esac

# Its other programs are beside the file itself, not beside a link to it.
on_path=$(command -v postgres || true)
on_path=${on_path:+$(readlink -f "$on_path" 2>/dev/null || printf '%s' "$on_path")}
for folder in ${on_path:+"$(dirname "$on_path")"} /usr/lib/postgresql/*/bin; do
	holds "$folder" initdb postgres || continue
	major=$("$folder/postgres" --version | sed -E 's/^[^0-9]*([0-9]+).*/\1/') || continue
	if [ "$major" -ge "$lowest" ] && [ "$major" -le "$highest" ]; then
		printf '%s\n' "$folder"
		exit
	fi
done

# PostgreSQL needs its libraries, so the environment stays whole, where it was made.
fetch() {
	local conda
	conda=$(find_conda) || return 1
	say "Fetching PostgreSQL $fetched from conda-forge (once)..."
	"$conda" create --yes --quiet --prefix "$1/env" --override-channels --channel conda-forge "postgresql=$fetched" >&2 </dev/null
}

if folder=$(provide "postgresql-$fetched" fetch "env/bin/initdb env/bin/postgres"); then
	printf '%s\n' "$folder/env/bin"
	exit
fi
say "postgres.sh: no PostgreSQL from $lowest to $highest was found; install one, or micromamba, mamba or conda to fetch it"
exit 3
