// Package node tests hack/node.sh from the outside. make test-cluster runs it when it uses such a node.
package node

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var enabled = flag.Bool("node.enabled", false, "start nodes, which needs root")

const script = "../../../hack/node.sh"

func needRoot(t *testing.T) {
	t.Helper()
	if !*enabled {
		t.Skip("run these tests with make test-cluster")
	}
}

func TestANodeLeavesTheMachineAloneAndHasNoWayOut(t *testing.T) {
	needRoot(t)
	before := machineSettings(t)
	folder := shortTempDir(t)
	up(t, folder)
	in := func(command string) (string, error) { return try(t, script, "in", folder, "bash", "-ec", command) }

	// A pod behind a Service makes the kubelet, the network plugin and kube-proxy do all their work.
	if _, err := in(`kubectl run web --image=chandler.test/pause:1 --port=80 --expose --command -- httpd -f -h /bin
		kubectl wait --for=condition=Ready pod/web --timeout=5m`); err != nil {
		t.Fatal(err)
	}
	podServes := func() error {
		_, err := in("kubectl exec web -- timeout 10 wget -O /dev/null http://web/pause")
		return err
	}
	eventually(t, "the Service to answer", podServes)
	if diff := cmp.Diff(before, machineSettings(t)); diff != "" {
		t.Errorf("a running node changed the machine (-before +now):\n%s", diff)
	}

	// Every link of the node ends in the node or in a pod, since the machine has no new one.
	for line := range strings.Lines(run(t, script, "in", folder, "ip", "-4", "route")) {
		if !strings.HasPrefix(line, "10.96.0.0/16 ") && !strings.HasPrefix(line, "10.244.0.") {
			t.Errorf("the node has a route that is for neither Services nor pods: %s", line)
		}
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	dial := ": </dev/tcp/" + strings.Replace(listener.Addr().String(), ":", "/", 1)
	run(t, "bash", "-ec", dial)
	if _, err := in(dial); err == nil {
		t.Error("a command in the node reached a server on the machine's loopback")
	}

	// These nodes also show that several can run at once.
	t.Run("and a second node cleans up", func(t *testing.T) {
		for name, e := range map[string]ending{
			"after a command that fails":    {command: "exit 7", status: 7},
			"after an interrupt":            {signal: syscall.SIGINT, status: 130},
			"after SIGKILL":                 {signal: syscall.SIGKILL, status: -1},
			"after SIGTERM while it starts": {signal: syscall.SIGTERM, status: 130, early: true},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				e.test(t)
			})
		}
	})
	must(t, podServes())

	parts := partsOf(t, folder)
	run(t, script, "down", folder)
	eventually(t, "the node to be gone", parts.gone)
	if diff := cmp.Diff(before, machineSettings(t)); diff != "" {
		t.Errorf("the nodes left the machine changed (-before +after):\n%s", diff)
	}
}

// up leaves the node to a process that stops it when its input closes, which it does even if the test is killed.
func up(t *testing.T, folder string) {
	t.Helper()
	keeper := exec.CommandContext(context.WithoutCancel(t.Context()), "sh", "-c", `read -r line; "$0" down "$1"`, script, folder)
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := keeper.StdinPipe()
	must(t, err)
	must(t, keeper.Start())
	t.Cleanup(func() {
		input.Close()
		_ = keeper.Wait() // It fails if the test has stopped the node itself.
	})
	run(t, script, "up", folder)
}

// An ending is one way for `node.sh run` to end: a signal, or else a command.
type ending struct {
	signal  syscall.Signal
	command string
	early   bool
	status  int
}

func (e ending) test(t *testing.T) {
	temp := shortTempDir(t)
	cmd := exec.CommandContext(t.Context(), script, "run", "sh", "-c", `touch "$CHANDLER_NODE/running"; read -r line; `+e.command)
	cmd.Env, cmd.Stderr = append(os.Environ(), "TMPDIR="+temp), os.Stderr
	input, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	sign := "running"
	if e.early {
		sign = "log/kube-apiserver.log"
	}
	var folder string
	eventually(t, "the file "+sign, func() error {
		found, err := filepath.Glob(filepath.Join(temp, "*", sign))
		if len(found) == 0 {
			return errors.Join(err, fs.ErrNotExist)
		}
		folder = strings.TrimSuffix(found[0], "/"+sign)
		return nil
	})
	parts := partsOf(t, folder)

	if e.signal != 0 {
		must(t, cmd.Process.Signal(e.signal))
	} else {
		must(t, input.Close())
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != e.status {
		t.Errorf("it ended with %v, want the status %d", err, e.status)
	}
	if _, err := os.Stat(folder); err == nil && e.signal != syscall.SIGKILL {
		t.Error("it ended before it had cleaned up")
	}
	eventually(t, "the node to be gone", parts.gone)
}

func TestAFolderWithOtherFilesIsNeitherUsedNorRemoved(t *testing.T) {
	needRoot(t)
	folder := shortTempDir(t)
	file := filepath.Join(folder, "notes")
	must(t, os.WriteFile(file, nil, 0o600))
	for command, want := range map[string]string{"up": "is not empty", "down": "holds no node"} {
		if _, err := try(t, script, command, folder); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error that says %q, got %v", command, want, err)
		}
	}
	must(t, os.Remove(file))
}

// shortTempDir is short enough for the path of containerd's socket, which one named after the test is not.
func shortTempDir(t *testing.T) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "node") //nolint:usetesting // See above.
	must(t, err)
	t.Cleanup(func() { _ = os.Remove(folder) }) // A node that is left keeps its folder, which `down` needs.
	return folder
}

func try(t *testing.T, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return string(out), err
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := try(t, program, args...)
	must(t, err)
	return out
}

func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(5 * time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
