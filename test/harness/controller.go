package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const startedLine = `"msg":"starting"`

// Controller is a chandler controller in a child process. Its methods are safe for concurrent use.
type Controller struct {
	// Log holds the output of all its runs, at the debug level.
	Log *Log

	cluster *Cluster
	args    []string
	// env is added to the environment of the test.
	env []string
	// podNamespace is where its lease is. If it is empty, the controller chooses.
	podNamespace string
	mu           sync.Mutex
	run          *run // Nil while stopped.
}

type run struct {
	cmd   *exec.Cmd
	ended chan struct{}
	err   error
}

// StartController starts a controller that stops with the test. It opens no port, unless the flags,
// which win over the defaults, say so. It runs under the chart's ServiceAccount, after an
// administrator has installed what is missing. Only the flag --install-types makes it an administrator.
func (c *Cluster) StartController(t testing.TB, flags ...string) *Controller {
	t.Helper()
	return c.StartControllerIn(t, SystemNamespace, flags...)
}

// StartControllerIn is like [Cluster.StartController] with another POD_NAMESPACE, which is empty
// for a controller outside the cluster. The chart's account may hold a lease only in its own namespace.
func (c *Cluster) StartControllerIn(t testing.TB, podNamespace string, flags ...string) *Controller {
	t.Helper()
	controller := c.newController(flags)
	controller.podNamespace = podNamespace
	t.Cleanup(func() { controller.Stop(t) })
	controller.Start(t)
	return controller
}

func (c *Cluster) newController(flags []string) *Controller {
	controller := &Controller{Log: c.NewLog(), cluster: c, podNamespace: SystemNamespace, args: append([]string{
		"controller", "--install-types=false", "--global-namespace", GlobalNamespace,
		"--metrics-bind-address", "0", "--health-probe-bind-address", "0", "--log-level", "debug",
	}, flags...)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.controllers = append(c.controllers, controller)
	return controller
}

// Start starts a stopped controller again, with these flags added for this run.
func (c *Controller) Start(t testing.TB, flags ...string) {
	t.Helper()
	if err := c.start(flags...); err != nil {
		t.Fatal(err)
	}
}

// Stop sends SIGTERM, and fails the test unless the process exits cleanly.
func (c *Controller) Stop(t testing.TB) {
	t.Helper()
	if err := c.stop(); err != nil {
		t.Error(err)
	}
}

// Restart stops the controller cleanly and starts it again.
func (c *Controller) Restart(t testing.TB, flags ...string) {
	t.Helper()
	c.Stop(t)
	c.Start(t, flags...)
}

// Kill sends SIGKILL and returns when the process is gone. It then releases the process's lease, so
// that the next controller need not wait for that to lapse. A broker's hook may call it.
func (c *Controller) Kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kill()
	c.releaseLeases()
}

// Crash is like [Controller.Kill], but leaves the lease to lapse, as a real failure does.
func (c *Controller) Crash() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kill()
}

func (c *Controller) kill() {
	if c.run != nil {
		_ = c.run.cmd.Process.Kill() // It may have ended already.
		<-c.run.ended
		c.run = nil
	}
}

// releaseLeases frees each lease that a past run of the controller holds. Call it only while none
// runs. A failure only means that the lease must lapse.
func (c *Controller) releaseLeases() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	identities := map[string][]string{}
	for _, line := range c.Log.Lines(startedLine) {
		var started struct{ Lease, Identity string }
		if json.Unmarshal([]byte(line), &started) == nil && started.Lease != "" {
			identities[started.Lease] = append(identities[started.Lease], started.Identity)
		}
	}
	for key, dead := range identities {
		namespace, name, _ := strings.Cut(key, "/")
		_ = retry.RetryOnConflict(retry.DefaultRetry, func() error {
			var lease coordinationv1.Lease
			err := c.cluster.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &lease)
			if err != nil || !slices.Contains(dead, ptr.Deref(lease.Spec.HolderIdentity, "")) {
				return err
			}
			lease.Spec.HolderIdentity = new("")
			return c.cluster.Client.Update(ctx, &lease)
		})
	}
}

// PID returns the id of the process, or zero if it is not running.
func (c *Controller) PID() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run == nil {
		return 0
	}
	select {
	case <-c.run.ended:
		return 0
	default:
		return c.run.cmd.Process.Pid
	}
}

func (c *Controller) start(flags ...string) error {
	path, err := binary()
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run != nil {
		return errors.New("the controller was already started")
	}
	args, kubeconfig := slices.Concat(c.args, flags), c.cluster.Kubeconfig
	if !slices.Contains(args, "--install-types") {
		if kubeconfig, err = c.cluster.controllerAccess(); err != nil {
			return fmt.Errorf("preparing the controller's account: %w", err)
		}
	}
	c.releaseLeases() // A restored snapshot may have brought one back.
	args = slices.Insert(args, 1, "--kubeconfig", kubeconfig)
	before := len(c.Log.String())
	r := &run{cmd: exec.CommandContext(context.Background(), path, args...), ended: make(chan struct{})}
	r.cmd.Env = slices.Concat(r.cmd.Environ(), c.env, []string{"POD_NAMESPACE=" + c.podNamespace})
	r.cmd.Stdout, r.cmd.Stderr = c.Log, c.Log
	if err := r.cmd.Start(); err != nil {
		return err
	}
	dismiss, err := guard(r.cmd.Process.Pid)
	if err != nil {
		return errors.Join(err, r.cmd.Process.Kill(), r.cmd.Wait())
	}
	go func() {
		r.err = r.cmd.Wait()
		dismiss()
		close(r.ended)
	}()
	c.run = r
	for deadline := time.After(Timeout); !strings.Contains(c.Log.String()[before:], startedLine); {
		select {
		case <-r.ended:
			c.run = nil
			return fmt.Errorf("the controller ended as it started (%v):\n%s", r.cmd.ProcessState, tail(c.Log.Lines()))
		case <-deadline:
			return fmt.Errorf("the controller did not start within %s:\n%s", Timeout, tail(c.Log.Lines()))
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// guard kills a process if this one dies first: its pipe closes however that happens.
func guard(pid int) (dismiss func(), err error) {
	cmd := exec.CommandContext(context.Background(), "sh", "-c", `read -r _; kill -9 "$0"`, strconv.Itoa(pid))
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }, cmd.Start()
}

func (c *Controller) stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.run
	if r == nil {
		return nil
	}
	c.run = nil
	if err := r.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		<-r.ended
		return fmt.Errorf("the controller died by itself (%v):\n%s", r.cmd.ProcessState, tail(c.Log.Lines()))
	}
	select {
	case <-r.ended:
	case <-time.After(Timeout):
		_ = r.cmd.Process.Signal(syscall.SIGQUIT) // Prints the goroutines.
		<-r.ended
	}
	if r.err != nil {
		return fmt.Errorf("the controller did not stop cleanly (%w):\n%s", r.err, tail(c.Log.Lines()))
	}
	return nil
}
