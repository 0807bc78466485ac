package limits

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/chandler-catalog/chandler/test/harness"
)

const memoryCap = 256 << 20

func skipUnlessMeasurable(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("capping and measuring memory needs Linux")
	}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector multiplies the controller's memory")
	}
}

// A capped controller is killed when it passes memoryCap.
type capped struct {
	*harness.Controller
	// cgroup is the folder of the test's own cgroup, or empty if there can be none.
	cgroup string
}

func startCapped(t *testing.T, c *harness.Cluster, flags ...string) capped {
	t.Helper()
	cgroup, err := newCgroup(t)
	if err != nil {
		t.Logf("the test itself kills the controller at the cap, since it cannot make a cgroup: %v", err)
	} else {
		t.Log("the kernel enforces the cap, in a cgroup")
	}
	controller := capped{c.StartController(t, flags...), cgroup}
	controller.confine(t)
	if cgroup == "" {
		go func() {
			for ; t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
				if peak, _ := controller.peak(); peak > memoryCap {
					controller.Kill()
				}
			}
		}()
	}
	return controller
}

// newCgroup makes a child of the test's own memory cgroup, and changes nothing else.
func newCgroup(t *testing.T) (string, error) {
	t.Helper()
	self, err := procfs.Self()
	if err != nil {
		return "", err
	}
	groups, err := self.Cgroups()
	if err != nil {
		return "", err
	}
	parent, limit := "", "memory.max"
	for _, group := range groups {
		if slices.Contains(group.Controllers, "memory") {
			parent, limit = filepath.Join("/sys/fs/cgroup/memory", group.Path), "memory.limit_in_bytes"
			break
		} else if group.HierarchyID == 0 {
			parent = filepath.Join("/sys/fs/cgroup", group.Path)
		}
	}
	if _, err := os.Stat(filepath.Join(parent, "cgroup.procs")); err != nil {
		return "", err
	}
	child, err := os.MkdirTemp(parent, "chandler-limits-") //nolint:usetesting // This folder is a cgroup.
	if err != nil {
		return "", err
	}
	t.Cleanup(func() {
		if err := os.Remove(child); err != nil {
			t.Errorf("removing the cgroup: %v", err)
		}
	})
	if err := setControl(child, limit, memoryCap); err != nil {
		return "", err
	}
	return child, nil
}

func setControl(cgroup, name string, value int) error {
	file, err := os.OpenFile(filepath.Clean(filepath.Join(cgroup, name)), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(strconv.Itoa(value))
	return errors.Join(err, file.Close())
}

func (c capped) confine(t testing.TB) {
	t.Helper()
	if c.cgroup == "" {
		return
	}
	if err := setControl(c.cgroup, "cgroup.procs", c.PID()); err != nil {
		t.Fatal(err)
	}
}

// peak returns the most that the process has had resident. Unlike the cgroup, it counts the program's
// own pages, and what was allocated before the process was confined.
func (c capped) peak() (uint64, error) {
	process, err := procfs.NewProc(c.PID())
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return status.VmHWM, err
}

func (c capped) wantUnderCap(t *testing.T) {
	t.Helper()
	switch peak, err := c.peak(); {
	case c.PID() == 0:
		t.Errorf("the controller has died under the cap of %d MiB", memoryCap>>20)
	case err != nil:
		t.Error(err)
	case peak == 0 || peak > memoryCap:
		t.Errorf("the controller's peak is %d MiB, and the cap is %d MiB", peak>>20, memoryCap>>20)
	default:
		t.Logf("the controller's peak so far is %d MiB", peak>>20)
	}
}
