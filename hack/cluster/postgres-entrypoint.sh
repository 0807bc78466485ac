#!/bin/sh
# The entry point of the stand-in for the public postgres image. Of what that image documents, it has POSTGRES_PASSWORD,
# PGDATA, and the .sql files in /docker-entrypoint-initdb.d. Any command but postgres is run as it is.
set -eu

case ${1:--} in
-*) set -- postgres "$@" ;;
postgres) ;;
*) exec "$@" ;;
esac
export PGDATA="${PGDATA:-/var/lib/postgresql/18/docker}"

if [ "$(id -u)" = 0 ]; then
	mkdir -p "$PGDATA"
	chown postgres "$PGDATA"
	# shellcheck disable=SC2016 # The inner shell expands these.
	exec su -p postgres -s /bin/sh -c 'exec "$0" "$@"' -- "$0" "$@"
fi

if [ ! -s "$PGDATA/PG_VERSION" ]; then
	echo "${POSTGRES_PASSWORD:?set it to a password for the superuser}" >/tmp/password
	initdb --username=postgres --pwfile=/tmp/password --auth=trust --encoding=UTF8 --no-sync --set listen_addresses='*'
	rm /tmp/password
	echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
	# As in the public image, the server takes no TCP connection until these files have run.
	pg_ctl --wait --options "-c listen_addresses=''" start
	for file in /docker-entrypoint-initdb.d/*.sql; do
		[ ! -f "$file" ] || psql --username=postgres --set ON_ERROR_STOP=1 --file "$file"
	done
	pg_ctl --wait stop
fi
exec "$@"
