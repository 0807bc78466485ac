#!/usr/bin/env bash
# Runs a one-node Kubernetes cluster with real pods, as root on Linux and without Docker.
#
#   node.sh up FOLDER                  starts an empty node, whose state and logs are in FOLDER
#   node.sh in FOLDER COMMAND...       runs a command on the node's network, with kubectl, helm and ctr set up for it
#   node.sh load FOLDER LAYOUT NAME    imports an OCI layout, such as dist/image, under a name such as chandler:dev
#   node.sh down FOLDER                stops the node and what `in` started, and removes FOLDER
#   node.sh run COMMAND...             does up, in and down, with a temporary folder that the command finds in CHANDLER_NODE
#   node.sh check                      fetches the node's programs, and starts nothing
#
# The node has namespaces of its own and no route out, so it cannot pull images. It starts with a stand-in for postgres:18.
# Exits with 3 if this machine cannot run a node.
set -euo pipefail

hack=$(CDPATH='' cd "$(dirname "$0")" && pwd)
# shellcheck source=hack/cache.sh
. "$hack/cache.sh"
# shellcheck source=hack/node/cgroups.sh
. "$hack/node/cgroups.sh"
PATH=$PATH:/usr/sbin:/sbin

cannot() { say "node.sh: cannot run a node here: $*"; exit 3; }

fetch_kubernetes() { from_conda "$1" "kubelet kube-proxy kube-scheduler coredns" kubernetes-server=1.34 coredns; }

fetch_runtime() {
	from_apt "$1" containerd runc containernetworking-plugins &&
		cp "$1"/apt/files/usr/{bin/{containerd,containerd-shim-runc-v2,ctr},sbin/runc,lib/cni/{ptp,host-local,loopback}} "$1/" &&
		rm -rf "$1/apt"
}

# check sets $programs to the folders that hold the node's programs.
check() {
	[ "$(uname -s)" = Linux ] && [ "$(id -u)" = 0 ] || cannot "it needs root, on Linux"
	local program
	for program in ip iptables openssl unshare nsenter findmnt; do
		command -v $program >/dev/null || cannot "$program is missing; install iproute2, iptables, openssl and util-linux"
	done
	command -v apt-get >/dev/null || cannot "containerd comes from Debian's or Ubuntu's packages, and there is no apt-get"
	find_conda >/dev/null || cannot "the kubelet comes from conda-forge, and micromamba, mamba and conda are not on PATH"
	unshare --net --mount --pid --fork --cgroup true || cannot "root may not make namespaces, as in an unprivileged container"
	check_cgroups
	programs=()
	programs+=("$(CHANDLER_KUBERNETES=1.34 "$hack/controlplane.sh")")
	programs+=("$(provide node-kubernetes-1.34 fetch_kubernetes "kubelet kube-proxy kube-scheduler coredns")")
	programs+=("$(provide node-runtime fetch_runtime "containerd ctr runc ptp")")
	"$hack/helm.sh" version >/dev/null
}

# prepare fills the state folder. One self-signed certificate is the authority, the API server's and the administrator's.
prepare() {
	local folder
	cp -R "$hack/node/etc" "$hack/node/init.sh" "$state/"
	mkdir "$state"/{bin,log,tmp,var-lib,var-log}
	for folder in "${programs[@]}"; do ln -s "$folder"/* "$state/bin/"; done
	printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$hack/helm.sh" >"$state/bin/helm"
	chmod +x "$state/bin/helm"
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /O=system:masters/CN=admin \
		-addext subjectAltName=IP:10.200.0.1,IP:10.96.0.1,DNS:kubernetes.default.svc \
		-keyout "$state/etc/node.key" -out "$state/etc/node.crt" 2>"$state/log/openssl.log"
	"$hack/cluster/image.sh" pause "$state/tmp/pause"
	"$hack/cluster/image.sh" postgres "$state/tmp/postgres"
}

is_running() { [ -f "$state/pid" ] && grep -qzxF "$state/init.sh" "/proc/$(cat "$state/pid")/cmdline" 2>/dev/null; }

# wait_until COMMAND...
wait_until() {
	local deadline=$((SECONDS + 300))
	until "$@" >"$state/log/wait.log" 2>&1; do
		kill -0 "$(cat "$state/pid")" 2>/dev/null && [ $SECONDS -lt $deadline ] || give_up
		sleep 0.5
	done
}

give_up() {
	tail -n 8 "$state"/log/*.log >&2
	die "the node did not start; the ends of its logs are above"
}

# start leaves it to the caller's trap to clean up after a failure.
start() {
	prepare
	create_cgroups
	setsid env -i PATH="$state/bin:/usr/sbin:/usr/bin:/sbin:/bin" \
		unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc "$state/init.sh" >"$state/log/init.log" 2>&1 </dev/null &
	echo $! >"$state/pid"
	disown
	wait_until test -e "$state/started"
	wait_until load "$state/tmp/pause" chandler.test/pause:1
	wait_until load "$state/tmp/postgres" postgres:18
	rm -r "$state/tmp/pause" "$state/tmp/postgres"
	wait_until inside kubectl wait --for=condition=Ready node/node --timeout=5s
	wait_until inside kubectl get serviceaccount default
}

# enter COMMAND... replaces this process with the command. It joins the node's cgroups, so that `down` ends it too.
enter() {
	is_running || die "no node runs in $state; start one with: hack/node.sh up $state"
	join_cgroups commands
	unset {HTTP,HTTPS,ALL}_PROXY {http,https,all}_proxy
	export CHANDLER_NODE=$state PATH=$state/bin:$PATH TMPDIR=$state/tmp CONTAINERD_ADDRESS=$state/containerd.sock
	export KUBECONFIG=$state/etc/kubeconfig KUBECACHEDIR=$state/tmp/kubectl
	# shellcheck disable=SC2016 # The inner shell expands these.
	exec nsenter --target "$(cat "$state/pid")" --net unshare --mount \
		sh -c 'mount --bind "$CHANDLER_NODE/etc/resolv.conf" /etc/resolv.conf && exec "$@"' sh "$@"
}

inside() (enter "$@")

load() { "$hack/cluster/image.sh" archive "$1" "$2" | inside ctr --namespace k8s.io images import -; }

# down needs to undo only the cgroups and the folder. The mounts and the network end with the node's last process.
down() {
	trap '' INT TERM HUP
	disown -a # Bash would report the end of the command of `run`.
	remove_cgroups
	rm -rf "$state"
}

# claim makes the folder the node's. It must be new or empty, because `down` removes it.
claim() {
	[ ! -e "$state/node-cgroups" ] || die "$state holds a node; stop it with: hack/node.sh down $state"
	[ ! -e "$state" ] || [ -z "$(ls -A "$state")" ] || die "$state is not empty; name a new folder"
	[ ${#state} -le 80 ] || die "$state is too long a path for containerd's socket; name a folder of at most 80 characters"
	trap down EXIT
	trap 'exit 130' INT TERM HUP
	mkdir -p "$state"
	chmod 700 "$state"
	: >"$state/node-cgroups"
}

run() {
	state=$(realpath "$(mktemp -d -t chandler-node.XXXXXX)")
	claim
	# No trap sees a SIGKILL, so another process waits for this one's end.
	# shellcheck disable=SC2016 # The inner shell expands these.
	setsid sh -c 'tail --pid="$1" -f /dev/null; exec "$2" down "$3"' sh $$ "$hack/node.sh" "$state" >/dev/null 2>&1 </dev/null &
	disown
	start
	# Bash runs no trap while a command is in the foreground.
	enter env --default-signal=INT,QUIT "$@" <&0 &
	wait $!
}

usage() { sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2 && exit 2; }

case ${1:-}:$# in
check:1)
	check
	exit
	;;
run:1 | in:[12]) usage ;;
run:*)
	shift
	check
	run "$@"
	exit
	;;
up:2 | down:2 | load:4 | in:*) state=$(realpath -m -- "$2") ;;
*) usage ;;
esac

case $1 in
up)
	check
	claim
	start
	trap - EXIT
	say "The node is up. Try: hack/node.sh in $state kubectl get nodes"
	;;
in) enter "${@:3}" ;;
load) load "$3" "$4" ;;
down)
	[ -f "$state/node-cgroups" ] || die "$state holds no node"
	! in_cgroups || die "this shell runs in the node; leave it first"
	down
	;;
esac
