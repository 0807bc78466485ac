package controlplane

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (c *ControlPlane) pids() []int {
	return []int{c.etcd.cmd.Process.Pid, c.apiServer.cmd.Process.Pid, c.manager.cmd.Process.Pid}
}

// running counts a zombie as ended, since a container's first process may never reap it.
func running(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}

func TestControlPlane(t *testing.T) {
	t.Parallel()
	c, err := Start(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, c.Stop()) })
	home := t.TempDir()
	try := func(args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), c.Kubectl, args...)
		cmd.Env = []string{"HOME=" + home, "KUBECONFIG=" + c.Kubeconfig}
		out, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	kubectl := func(t *testing.T, args ...string) string {
		t.Helper()
		out, err := try(args...)
		if err != nil {
			t.Fatalf("kubectl %s: %v\n%s", args[0], err, out)
		}
		return out
	}

	t.Run("reports its version", func(t *testing.T) {
		body, err := c.get(t.Context(), "/version")
		must(t, err)
		var v struct{ Major, Minor, GitVersion string }
		must(t, json.Unmarshal(body, &v))
		t.Logf("%+v", v)
		got := v.Major + "." + strings.TrimSuffix(v.Minor, "+")
		if !strings.HasPrefix(v.GitVersion, "v"+got+".") {
			t.Errorf("major and minor disagree with the full version: %+v", v)
		}
		if want := os.Getenv("CHANDLER_KUBERNETES"); want != "" && got != want {
			t.Errorf("version = %s, want %s", got, want)
		}
	})
	t.Run("holds a service account to its roles", func(t *testing.T) {
		kubectl(t, "create", "serviceaccount", "reader")
		kubectl(t, "create", "rolebinding", "reader", "--clusterrole=view", "--serviceaccount=default:reader")
		token := "--token=" + kubectl(t, "create", "token", "reader")
		eventually(t, "the account may list pods", func() bool { _, err := try("get", "pods", token); return err == nil })
		if out, _ := try("get", "secrets", token); !strings.Contains(out, "Forbidden") {
			t.Errorf("listing secrets: %s; want Forbidden", out)
		}
	})
	// The API server's cache of a quiet resource catches up with etcd by asking for its progress, which an old etcd gets wrong.
	t.Run("serves a watch that names no resource version", func(t *testing.T) {
		kubectl(t, "create", "secret", "generic", "watched")
		kubectl(t, "create", "configmap", "newer-than-any-secret")
		body, err := c.get(t.Context(), "/api/v1/namespaces/default/secrets?watch=true&timeoutSeconds=1")
		must(t, err)
		var event struct {
			Type   string
			Object struct{ Metadata struct{ Name string } }
		}
		if err := json.NewDecoder(bytes.NewReader(body)).Decode(&event); err != nil || event.Type != "ADDED" || event.Object.Metadata.Name != "watched" {
			t.Errorf("the watch began with %q, want the Secret as ADDED", body)
		}
	})
	t.Run("keeps its data when the API server crashes", func(t *testing.T) {
		kubectl(t, "create", "configmap", "survivor")
		old := c.apiServer.cmd.Process.Pid
		must(t, c.RestartAPIServer(t.Context()))
		if running(old) {
			t.Error("the old API server still runs")
		}
		kubectl(t, "get", "configmap", "survivor")
	})
	t.Run("goes back to a snapshot", func(t *testing.T) {
		kubectl(t, "create", "configmap", "before")
		snapshot, err := c.Snapshot(t.Context())
		must(t, err)
		kubectl(t, "delete", "configmap", "before")
		kubectl(t, "create", "configmap", "after")
		must(t, c.Restore(t.Context(), snapshot))
		if got := kubectl(t, "get", "configmap", "before", "after", "--ignore-not-found", "-o=name"); got != "configmap/before" {
			t.Errorf("after the restore there is %q, want only configmap/before", got)
		}
		if c.Restore(t.Context(), Snapshot{}) == nil {
			t.Error("an empty snapshot was restored")
		}
	})
	t.Run("collects garbage and deletes namespaces", func(t *testing.T) {
		kubectl(t, "create", "namespace", "doomed")
		kubectl(t, "create", "configmap", "owner", "-n", "doomed")
		kubectl(t, "delete", "configmap", "owner", "-n", "doomed", "--cascade=foreground", "--timeout=2m")
		kubectl(t, "delete", "namespace", "doomed", "--timeout=2m")
	})
	t.Run("leaves nothing after Stop", func(t *testing.T) {
		must(t, c.Stop())
		for _, pid := range append(c.pids(), c.group.killer.cmd.Process.Pid, c.group.sweeper.cmd.Process.Pid) {
			if running(pid) {
				t.Errorf("process %d still runs", pid)
			}
		}
		if !missing(c.group.dir) {
			t.Errorf("%s still exists", c.group.dir)
		}
		if err := c.RestartAPIServer(t.Context()); !errors.Is(err, errStopped) {
			t.Errorf("restart after Stop = %v, want %v", err, errStopped)
		}
	})
}

func TestNothingOutlivesItsProgram(t *testing.T) {
	const childVariable = "CONTROLPLANE_TEST_CHILD"
	if os.Getenv(childVariable) != "" {
		g, err := newGroup()
		must(t, err)
		p, err := g.start("sleep", "300")
		must(t, err)
		fmt.Println(p.cmd.Process.Pid, g.dir)
		<-p.exited
		must(t, g.close())
		return
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestNothingOutlivesItsProgram$")
			child.Env = append(os.Environ(), childVariable+"=1")
			child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			out, err := child.StdoutPipe()
			must(t, err)
			must(t, child.Start())
			line, err := bufio.NewReader(out).ReadString('\n')
			must(t, err)
			number, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
			var pid int
			_, err = fmt.Sscan(number, &pid)
			must(t, err)
			if !running(pid) || missing(dir) {
				t.Fatalf("the child did not start its server: %s", line)
			}
			// A terminal signals the whole group.
			must(t, syscall.Kill(-child.Process.Pid, signal))
			_ = child.Wait()
			eventually(t, "the server and its folder are gone", func() bool { return !running(pid) && missing(dir) })
		})
	}
}

func TestFailedStartQuotesTheLogAndLeavesNothing(t *testing.T) {
	assets, temp := t.TempDir(), t.TempDir()
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"} {
		must(t, os.WriteFile(filepath.Join(assets, program), []byte("#!/bin/sh\necho disk is full\nexit 3\n"), 0o700))
	}
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	t.Setenv("CHANDLER_KUBERNETES", "")
	t.Setenv("TMPDIR", temp)
	_, err := Start(t.Context())
	if err == nil || !strings.Contains(err.Error(), "etcd ended") || !strings.Contains(err.Error(), "disk is full") {
		t.Errorf("Start = %v, want etcd's last words", err)
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestCancelledStartReturnsTheCause(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Start(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Start = %v, want %v", err, context.Canceled)
	}
}
