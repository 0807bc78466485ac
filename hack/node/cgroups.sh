# shellcheck shell=bash disable=SC2154 # hack/node.sh sources this, and sets $state.
# The node has one cgroup in each hierarchy, which it sees as the root. The file $state/node-cgroups lists them.
# Below each are "system" for the node's own programs, "commands" for `node.sh in`, and the kubelet's "kubepods".

has_cgroup_v2() { [ -f /sys/fs/cgroup/cgroup.controllers ]; }

check_cgroups() {
	local controller
	for controller in cpu memory pids; do
		if has_cgroup_v2; then
			[ -w /sys/fs/cgroup ] || cannot "/sys/fs/cgroup is read-only"
			grep -qw $controller /sys/fs/cgroup/cgroup.subtree_control ||
				cannot "the $controller controller is off; turn it on with: echo +$controller >/sys/fs/cgroup/cgroup.subtree_control"
		else
			[ -w /sys/fs/cgroup/$controller ] || cannot "/sys/fs/cgroup/$controller is missing or read-only"
		fi
	done
}

# parent_cgroups prints where the node's cgroups go. With v1 that is below the caller's, whose limits then still apply.
# With v2 a cgroup that has processes cannot hand controllers down, so it is the root.
parent_cgroups() {
	local controllers path mount root
	if has_cgroup_v2; then
		echo /sys/fs/cgroup
		return
	fi
	while IFS=: read -r _ controllers path; do
		[ -n "$controllers" ] || continue
		read -r mount root < <(findmnt --noheadings --first-only --types cgroup --options "$controllers" --output TARGET,FSROOT) || continue
		# A container may have only its own part of the hierarchy mounted.
		path=${path#"${root%/}"}
		echo "$mount${path%/}"
	done </proc/self/cgroup
}

create_cgroups() {
	local name parent cgroup
	name=chandler-node-$(openssl rand -hex 4)
	parent_cgroups | sed "s|\$|/$name|" >"$state/node-cgroups"
	while read -r cgroup; do
		parent=${cgroup%/*}
		mkdir "$cgroup"
		if ! has_cgroup_v2 && [ -f "$cgroup/cpuset.cpus" ]; then
			# A new v1 cpuset has no CPU and no memory.
			cat "$parent/cpuset.cpus" >"$cgroup/cpuset.cpus"
			cat "$parent/cpuset.mems" >"$cgroup/cpuset.mems"
			echo 1 >"$cgroup/cgroup.clone_children"
		fi
		# By default the node's eight programs and its pods would together get the CPU time of one busy process.
		[ ! -f "$cgroup/cpu.shares" ] || echo 8192 >"$cgroup/cpu.shares"
		[ ! -f "$cgroup/cpu.weight" ] || echo 800 >"$cgroup/cpu.weight"
		mkdir "$cgroup/system" "$cgroup/commands"
	done <"$state/node-cgroups"
}

# join_cgroups CHILD moves this process.
join_cgroups() {
	local cgroup
	while read -r cgroup; do echo 0 >"$cgroup/$1/cgroup.procs"; done <"$state/node-cgroups"
}

in_cgroups() { sed 's|.*/||' "$state/node-cgroups" | grep -qFf - /proc/self/cgroup; }

# remove_cgroups kills every process in the node's cgroups, and removes them.
remove_cgroups() {
	local cgroup deadline=$((SECONDS + 120))
	while read -r cgroup; do
		while [ -d "$cgroup" ]; do
			[ $SECONDS -lt $deadline ] || die "the processes in $cgroup do not end; try again with: hack/node.sh down $state"
			find "$cgroup" -name cgroup.procs -exec cat {} + 2>/dev/null | kill_listed || true
			thaw_cgroups
			find "$cgroup" -depth -type d -delete 2>/dev/null || sleep 0.2
		done
	done <"$state/node-cgroups"
}

# thaw_cgroups lets a v1 container die that runc had frozen for a moment when it was killed itself.
thaw_cgroups() {
	local cgroup
	cgroup=$(grep /freezer/ "$state/node-cgroups") || return 0
	find "$cgroup" -name freezer.state -exec sh -c 'for file; do echo THAWED >"$file"; done' sh {} + 2>/dev/null || true
}

# kill_listed reads process ids. With v2, a process that this PID namespace cannot see is listed as 0.
kill_listed() {
	local pid
	while read -r pid; do [ "$pid" = 0 ] || kill -KILL "$pid" 2>/dev/null || true; done
}
