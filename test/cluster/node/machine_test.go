package node

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// selfChanging are the writable sysctls that the kernel changes by itself.
var selfChanging = []string{"ns_last_pid", "perf_event_max_sample_rate", "tainted", "hung_task_warnings", "stat_refresh"}

// machineSettings reads what a node might change, by name.
func machineSettings(t *testing.T) map[string]string {
	t.Helper()
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	settings := map[string]string{
		"links":  run(t, "ip", "-brief", "address"),
		"routes": run(t, "ip", "-4", "route", "show", "table", "all"),
		// The comments hold the time, and the brackets count packets.
		"iptables": regexp.MustCompile(`(?m)^#.*\n|\[\d+:\d+\]`).ReplaceAllString(run(t, "iptables-save"), ""),
	}
	read := func(path string) {
		// Some of these files do not exist on every machine, and some cannot be read.
		if content, err := os.ReadFile(path); err == nil {
			settings[path] = string(content)
		}
	}
	read("/proc/self/mountinfo")
	read("/sys/module/nf_conntrack/parameters/hashsize")
	read("/sys/fs/cgroup/cgroup.subtree_control")
	must(t, filepath.WalkDir("/proc/sys", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o200 != 0 && !slices.Contains(selfChanging, entry.Name()) {
			read(path)
		}
		return err
	}))
	// These are where Kubernetes, containerd and CNI write unless they are kept from it.
	for _, pattern := range []string{
		"/sys/fs/cgroup/kube*", "/sys/fs/cgroup/*/kube*", "/etc/cni", "/opt/containerd", "/usr/libexec/kubernetes",
		"/var/lib/kubelet", "/var/lib/cni", "/var/lib/containerd", "/var/lib/etcd", "/var/log/pods", "/run/containerd", "/run/netns/*",
	} {
		found, err := filepath.Glob(pattern)
		must(t, err)
		settings[pattern] = strings.Join(found, " ")
	}
	return settings
}

// parts are the paths that exist only while a node does: its folder, its cgroups and its processes.
type parts []string

func partsOf(t *testing.T, folder string) parts {
	t.Helper()
	words := func(path string) []string {
		content, err := os.ReadFile(path)
		must(t, err)
		if len(content) == 0 {
			t.Fatalf("%s is empty", path)
		}
		return strings.Fields(string(content))
	}
	cgroups := words(filepath.Join(folder, "node-cgroups"))
	found := append(parts{folder}, cgroups...)
	for _, pid := range append(words(filepath.Join(folder, "pid")), words(filepath.Join(cgroups[0], "system", "cgroup.procs"))...) {
		// Unlike the process's folder, this link is gone for a zombie.
		found = append(found, "/proc/"+pid+"/ns/net")
	}
	return found
}

func (p parts) gone() error {
	for _, path := range p {
		if _, err := os.Stat(path); err == nil {
			return fmt.Errorf("%s is still there", path)
		}
	}
	return nil
}
