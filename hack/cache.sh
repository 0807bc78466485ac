# shellcheck shell=bash
# Sourced by the scripts that provide programs. Works with the bash 3.2 of macOS.

cache=${CHANDLER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/chandler}
case $cache in /*) ;; *) cache=$PWD/$cache ;; esac
cache=$cache/$(uname -s)-$(uname -m)

say() { printf '%s\n' "$*" >&2; }
die() { say "$(basename "$0"): $*"; exit 1; }

# holds FOLDER PROGRAM... succeeds if every program is in the folder.
holds() {
	local folder=$1 program
	shift
	for program; do
		[ -f "$folder/$program" ] && [ -x "$folder/$program" ] || return 1
	done
}

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# from_conda FOLDER "PROGRAM..." PACKAGE... copies Go programs, which need no environment, from conda-forge.
from_conda() {
	local folder=$1 programs=$2 conda program
	shift 2
	conda=$(find_conda) || return 1
	say "Fetching $* from conda-forge (once)..."
	"$conda" create --yes --quiet --prefix "$folder/env" --override-channels --channel conda-forge "$@" >&2 </dev/null || return 1
	for program in $programs; do
		cp "$folder/env/bin/$program" "$folder/" || return 1
	done
	rm -rf "$folder/env"
}

# from_go FOLDER PACKAGE VERSION builds a program with Go, in place of whatever from_conda has left of it.
from_go() {
	local program=${2##*/}
	rm -rf "$1/env" "${1:?}/$program"
	say "Building $program $3 (once)..."
	GOBIN=$1 go install "$2@v$3" >&2
}

# from_apt FOLDER PACKAGE... unpacks Debian's or Ubuntu's packages into FOLDER/apt/files. It needs no root and installs
# nothing, so no service starts. The caller takes what it needs, and removes FOLDER/apt.
from_apt() (
	command -v apt-get >/dev/null && mkdir -p "$1/apt/lists/partial" && cd "$1/apt" || exit 1
	shift
	say "Fetching $* with apt (once)..."
	own=(-qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
	apt-get "${own[@]}" update >&2 && apt-get "${own[@]}" download "$@" >&2 || exit 1
	for package in *.deb; do dpkg-deb --extract "$package" files || exit 1; done
)

# provide NAME FILL "PROGRAM..." prints the cached folder NAME, which `FILL FOLDER` fills the first time. The folder
# appears atomically, as a symbolic link. The lock only keeps a second run from repeating the work.
provide() (
	folder=$cache/$1 lock=$cache/$1.lock fill=$2 stage='' waiting=''
	read -r -a wanted <<<"$3"
	if ! holds "$folder" "${wanted[@]}"; then
		mkdir -p "$cache" && [ -w "$cache" ] || die "cannot write to $cache; set CHANDLER_CACHE to another folder"
		until ln -sn $$ "$lock" 2>/dev/null; do
			holder=$(readlink "$lock")
			if [ -n "$holder" ] && ! kill -0 "$holder" 2>/dev/null; then
				rm -f "$lock"
				continue
			fi
			[ -n "$waiting" ] || say "Waiting for process $holder, which is preparing $1 (if it is not, remove $lock)..."
			waiting=yes
			sleep 1
		done
		trap 'rm -rf "$lock" ${stage:+"$stage"}' EXIT
		trap 'exit 130' INT TERM HUP
		if ! holds "$folder" "${wanted[@]}"; then
			stage=$(mktemp -d "$folder.XXXXXX") || exit 1
			"$fill" "$stage" && holds "$stage" "${wanted[@]}" || exit 1
			chmod 755 "$stage"
			holds "$folder" "${wanted[@]}" || rm -rf "$folder"
			if ln -sn "$(basename "$stage")" "$folder" 2>/dev/null; then stage=''; fi
			holds "$folder" "${wanted[@]}" || exit 1
		fi
	fi
	printf '%s\n' "$folder"
)
