package harness

import (
	"context"
	"errors"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a server in a child process, such as an earlier release of Chandler.
type Process struct {
	// Log holds its output, which is searched for secrets and panics when the cluster stops.
	Log *Log

	stop func() error
}

// StartProcess runs a program with these variables and no others, and waits until its output holds
// the text ready. The process stops with the test.
func (c *Cluster) StartProcess(t testing.TB, ready string, env []string, program string, args ...string) *Process {
	t.Helper()
	p := &Process{Log: c.NewLog()}
	ctx, terminate := context.WithCancel(context.Background())
	t.Cleanup(terminate)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{"HOME=" + t.TempDir()}, env...), p.Log, p.Log
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, Timeout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	dismiss, err := guard(cmd.Process.Pid)
	if err != nil {
		t.Fatal(errors.Join(err, cmd.Process.Kill(), cmd.Wait()))
	}
	ended := make(chan error, 1)
	go func() {
		err := cmd.Wait()
		dismiss()
		ended <- err
	}()
	p.stop = sync.OnceValue(func() error {
		terminate()
		// Wait returns the context's error for a process that was asked to stop and then succeeded.
		if err := <-ended; !errors.Is(err, context.Canceled) {
			return errors.New(cmd.String() + " did not stop cleanly (" + cmd.ProcessState.String() + "):\n" + tail(p.Log.Lines()))
		}
		return nil
	})
	t.Cleanup(func() { p.Stop(t) })
	for deadline := time.Now().Add(Timeout); len(p.Log.Lines(ready)) == 0; time.Sleep(10 * time.Millisecond) {
		if len(ended) > 0 || time.Now().After(deadline) {
			t.Fatalf("%s did not start:\n%s", cmd, tail(p.Log.Lines()))
		}
	}
	return p
}

// Stop sends SIGTERM, and fails the test unless the process was running and exits cleanly.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	if err := p.stop(); err != nil {
		t.Error(err)
	}
}

// ControllerKubeconfig returns the path of a kubeconfig for the controller's ServiceAccount.
func (c *Cluster) ControllerKubeconfig(t testing.TB) string {
	t.Helper()
	path, err := c.controllerAccess()
	if err != nil {
		t.Fatalf("preparing the controller's account: %v", err)
	}
	return path
}
