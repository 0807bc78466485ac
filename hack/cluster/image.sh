#!/usr/bin/env bash
# Makes container images from this machine's files, for clusters that can pull none. An image is a folder with an OCI layout.
#
#   image.sh pause LAYOUT                      busybox, which sleeps unless a pod names another command
#   image.sh postgres LAYOUT                   a stand-in for the public postgres:18, with a real PostgreSQL 18
#   image.sh pack LAYOUT FOLDER ENTRYPOINT     the files in FOLDER
#   image.sh archive LAYOUT NAME               prints a tar file that ctr and kind import under that name
set -euo pipefail

hack=$(CDPATH='' cd "$(dirname "$0")/.." && pwd)
# shellcheck source=hack/cache.sh
. "$hack/cache.sh"
umask 022
oci=application/vnd.oci.image

# descriptor MEDIA-TYPE FILE prints the fields by which one part of an image names another.
descriptor() { printf '"mediaType":"%s","digest":"sha256:%s","size":%d' "$oci.$1" "${2##*/}" "$(wc -c <"$2")"; }

# store LAYOUT writes its input to the layout, and prints the file.
store() {
	local file
	file=$1/blobs/sha256/$(tee "$work/blob" | sha256sum | cut -d ' ' -f 1)
	mv "$work/blob" "$file" && echo "$file"
}

# pack LAYOUT FOLDER ENTRYPOINT
pack() {
	local layout=$1 layer config manifest
	mkdir -p "$layout/blobs/sha256"
	layer=$(tar -C "$2" --owner=0 --group=0 --numeric-owner --mtime=@0 --sort=name -c . | store "$layout")
	config=$(printf '{"os":"linux","architecture":"%s","config":{"Entrypoint":["%s"],"Env":["PATH=/bin"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
		"$(go env GOHOSTARCH)" "$3" "${layer##*/}" | store "$layout")
	manifest=$(printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[{%s}]}' \
		"$oci.manifest.v1+json" "$(descriptor config.v1+json "$config")" "$(descriptor layer.v1.tar "$layer")" | store "$layout")
	printf '{"schemaVersion":2,"manifests":[{%s}]}' "$(descriptor manifest.v1+json "$manifest")" >"$layout/index.json"
	echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
}

# archive LAYOUT NAME
archive() {
	local name=$2 top type=manifest
	[ -f "$1/index.json" ] || die "$1 is not an OCI layout: it has no index.json"
	[[ $name =~ ^[a-z0-9][a-z0-9._:/-]*:[A-Za-z0-9._-]+$ ]] || die "\"$name\" is not an image's name; write REPOSITORY:TAG"
	# The kubelet asks for an image by its full name.
	[[ $name == */* ]] || name=library/$name
	[[ ${name%%/*} == *[.:]* || ${name%%/*} == localhost ]] || name=docker.io/$name
	top=$1/blobs/sha256/$(grep -Eo 'sha256:[0-9a-f]{64}' "$1/index.json" | sed -n '1s/.*://p')
	! grep -q '"manifests"' "$top" || type=index
	printf '{"schemaVersion":2,"manifests":[{%s,"annotations":{"io.containerd.image.name":"%s"}}]}' \
		"$(descriptor $type.v1+json "$top")" "$name" >"$work/index.json"
	tar -c -C "$1" oci-layout blobs -C "$work" index.json
}

fetch_busybox() { from_apt "$1" busybox-static && find "$1/apt/files" -path '*/bin/busybox' -type f -exec mv {} "$1/" \; && rm -rf "$1/apt"; }

add_busybox() {
	local folder applet
	folder=$(provide busybox fetch_busybox busybox) || die "busybox comes from Debian's or Ubuntu's packages, and needs a working apt-get"
	mkdir -p "$root/bin" "$root/etc"
	mkdir -m 1777 "$root/tmp"
	cp "$folder/busybox" "$root/bin/"
	for applet in $("$folder/busybox" --list); do [ "$applet" = busybox ] || ln -s busybox "$root/bin/$applet"; done
}

# add_postgres copies PostgreSQL to the paths that it has on this machine, some of which are compiled in.
add_postgres() {
	local bin programs modules file
	bin=$(CHANDLER_POSTGRES=18 "$hack/postgres.sh")
	bin=$(realpath "$bin")
	programs=("$bin"/{postgres,initdb,pg_ctl,psql,pg_isready,pg_dump,pg_restore})
	mapfile -t modules < <(find "$("$bin/pg_config" --pkglibdir)" -maxdepth 1 -type f -name '*.so' ! -name 'lib*' ! -name 'llvm*')
	{
		printf '%s\n' "${programs[@]}" "${modules[@]}" "$("$bin/pg_config" --sharedir)"
		"$bin/pg_config" --configure | sed -n "s/.*--with-system-tzdata=\([^']*\).*/\1/p"
		ldd "${programs[@]}" "${modules[@]}" | sed -n 's|^\t[^/]*\(/.*\) (0x.*|\1|p'
	} | xargs -d '\n' realpath --no-symlinks | sort -u | tar -c --dereference --ignore-failed-read --files-from - 2>/dev/null | tar -x -C "$root" --no-same-owner
	for file in "${programs[@]}"; do ln -s "$file" "$root/bin/"; done
	chmod -R a+rX "$root"
	mkdir -p "$root/var/lib" "$root/var/run" "$root/docker-entrypoint-initdb.d"
	mkdir -m 1777 "$root/var/lib/postgresql" "$root/var/run/postgresql"
	printf 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/var/lib/postgresql:/bin/sh\n' >"$root/etc/passwd"
	printf 'root:x:0:\npostgres:x:999:\n' >"$root/etc/group"
	cp "$hack/cluster/postgres-entrypoint.sh" "$root/bin/docker-entrypoint.sh"
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

case ${1:-}:$# in
pause:2)
	add_busybox
	printf '#!/bin/sh\ntrap exit INT TERM\nsleep 2147483647 &\nwait\n' >"$root/bin/pause"
	chmod +x "$root/bin/pause"
	pack "$2" "$root" /bin/pause
	;;
postgres:2)
	add_busybox
	add_postgres
	pack "$2" "$root" /bin/docker-entrypoint.sh
	;;
pack:4) pack "$2" "$3" "$4" ;;
archive:3) archive "$2" "$3" ;;
*) sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2 && exit 2 ;;
esac
