#!/usr/bin/env bash
# Process 1 of the node. hack/node.sh copies it to the state folder, and runs it there in new namespaces.
# When it ends, the kernel ends every other process of the node.
set -euo pipefail
[ $$ = 1 ] || { echo "init.sh: start a node with hack/node.sh up" >&2 && exit 2; }
cd "$(dirname "$0")"

# The cgroups in which a process makes a cgroup namespace become its roots.
if [ $# = 0 ]; then
	while read -r cgroup; do echo 0 >"$cgroup/cgroup.procs"; done <node-cgroups
	exec unshare --cgroup "$0" in-cgroup-namespace
fi

mount_cgroups() {
	local unified='' controllers folder controller
	[ ! -f /sys/fs/cgroup/cgroup.controllers ] || unified=yes
	umount --lazy /sys
	mount -t sysfs -o ro sysfs /sys
	if [ -n "$unified" ]; then
		mount -t cgroup2 cgroup2 /sys/fs/cgroup
		# A v2 cgroup hands its controllers down only once it has no process of its own.
		echo 0 >/sys/fs/cgroup/system/cgroup.procs
		sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
		return
	fi
	mount -t tmpfs tmpfs /sys/fs/cgroup
	while read -r folder controllers; do
		mkdir "$folder"
		mount -t cgroup -o "$controllers" cgroup "$folder"
		echo 0 >"$folder/system/cgroup.procs"
		# Programs look for cpu,cpuacct under both its names.
		[[ ${folder##*/} != *,* ]] || for controller in $(tr , ' ' <<<"${folder##*/}"); do ln -s "$folder" "/sys/fs/cgroup/$controller"; done
	done <<<"$v1_hierarchies"
}

# mount_folders gives the node its own copy of each folder that it writes to, and makes the root file system read-only.
mount_folders() {
	mount -t tmpfs tmpfs /run
	mkdir /run/node
	mount --no-canonicalize --bind . /run/node
	cd /run/node
	mount --bind var-lib /var/lib
	mount --bind var-log /var/log
	mount -o remount,bind,ro /
	export HOME=/run/node/tmp TMPDIR=/run/node/tmp PATH=/run/node/bin:$PATH
}

# protect_sysctls makes the machine's sysctls read-only. Those under net belong to the node's own network namespace.
protect_sysctls() {
	local name
	mount --bind /proc/sys/net /proc/sys/net
	mount --rbind /proc/sys /proc/sys
	mount -o remount,bind,ro /proc/sys
	# The kubelet does not start unless it can write these, so it gets plain files in their place.
	for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
		echo 0 >"/run/sysctl-${name##*/}"
		mount --bind "/run/sysctl-${name##*/}" "/proc/sys/$name"
	done
}

# set_up_network makes no link to the machine, and no default route.
set_up_network() {
	echo node >/proc/sys/kernel/hostname
	ip link set lo up
	ip link add node0 type veth peer name node1
	ip address add 10.200.0.1/32 dev node0
	ip link set node0 up
	ip link set node1 up
	ip route add 10.96.0.0/16 dev node0 # Services. kube-proxy redirects a packet only if it has a route.
	echo 1 >/proc/sys/net/ipv4/ip_forward
}

start() { "$@" >"log/$1.log" 2>&1 & }

v1_hierarchies=$(findmnt --list --noheadings --types cgroup --output TARGET,FS-OPTIONS | sed -E 's/ +r[ow],/ /; s/,release_agent=[^,]*//' || true)
set_up_network
mount_cgroups
mount_folders
protect_sysctls
mount --make-rshared / # The kubelet needs that. unshare has already cut these mounts off from the machine's.

export KUBECONFIG=etc/kubeconfig
start containerd --config etc/containerd.toml
start etcd --data-dir /var/lib/etcd --unsafe-no-fsync
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 10.200.0.1 --advertise-address 10.200.0.1 \
	--service-cluster-ip-range 10.96.0.0/16 --authorization-mode RBAC \
	--tls-cert-file etc/node.crt --tls-private-key-file etc/node.key --client-ca-file etc/node.crt \
	--kubelet-client-certificate etc/node.crt --kubelet-client-key etc/node.key --kubelet-preferred-address-types InternalIP \
	--service-account-key-file etc/node.crt --service-account-signing-key-file etc/node.key \
	--service-account-issuer https://kubernetes.default.svc
until kubectl get --raw /readyz >/dev/null 2>&1; do
	[ "$(jobs -pr | wc -l)" = 3 ] || { echo "containerd, etcd or the API server has ended" && exit 1; }
	sleep 0.5
done
start kube-controller-manager --kubeconfig etc/kubeconfig --secure-port 0 --leader-elect=false --use-service-account-credentials \
	--root-ca-file etc/node.crt --service-account-private-key-file etc/node.key --flex-volume-plugin-dir /var/lib/volume-plugins
start kube-scheduler --kubeconfig etc/kubeconfig --secure-port 0 --leader-elect=false
start kubelet --kubeconfig etc/kubeconfig --config etc/kubelet.yaml --node-ip 10.200.0.1
start kube-proxy --config etc/kube-proxy.yaml
start coredns -conf etc/Corefile
touch started

# While it waits, bash also reaps the orphans that process 1 inherits.
wait -n || true
echo "One of the node's programs has ended, so the node stops."
exit 1
