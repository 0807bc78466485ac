// Package controlplane runs a real etcd, API server and controller manager for the tests and the demo.
//
// The API server listens on loopback with RBAC on. The controller manager collects garbage, deletes namespaces and
// aggregates roles; its garbage collector learns of a new CRD within 30 seconds. There is no kubelet, so pods never run.
// No process or file outlives the calling program, however that ends.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"k8s.io/client-go/rest"
)

// ControlPlane is a running cluster. Its methods are safe for concurrent use.
type ControlPlane struct {
	// Config is an administrator's, with a bearer token and no client rate limit. Copy it before changing it.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same access as Config.
	Kubeconfig string
	// Kubectl is the path of a kubectl of the API server's version.
	Kubectl string

	binaries string
	port     *port
	group    *group

	mu                       sync.Mutex
	etcd, apiServer, manager *process
	stopped                  bool
}

// Snapshot is a copy of etcd's data. It lasts until its control plane stops.
type Snapshot struct{ dir string }

var errStopped = errors.New("the control plane has been stopped")

// Start returns a control plane that is ready for use. The context bounds only the start: call Stop to end it.
// The programs come from KUBEBUILDER_ASSETS, or else from hack/controlplane.sh.
func Start(ctx context.Context) (*ControlPlane, error) {
	binaries, err := findBinaries(ctx)
	if err != nil {
		return nil, err
	}
	group, err := newGroup()
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{Kubectl: filepath.Join(binaries, "kubectl"), binaries: binaries, group: group}
	if err := c.boot(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *ControlPlane) boot(ctx context.Context) (err error) {
	if c.port, err = reservePort(); err != nil {
		return fmt.Errorf("reserve a port: %w", err)
	}
	if err := c.writeCredentials(); err != nil {
		return fmt.Errorf("write the control plane's credentials: %w", err)
	}
	return c.startAll(ctx)
}

// Stop ends the processes and removes their files. Calling it again does nothing.
func (c *ControlPlane) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil
	}
	c.stopped = true
	c.manager.stop(syscall.SIGKILL)
	c.apiServer.stop(syscall.SIGKILL)
	c.etcd.stop(syscall.SIGKILL)
	return errors.Join(c.port.release(), c.group.close())
}

// RestartAPIServer kills the API server, as a crash would, and returns when a new one is ready on the same port and data.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return errStopped
	}
	c.apiServer.stop(syscall.SIGKILL)
	return c.startAPIServer(ctx)
}

// Snapshot stops the cluster, copies etcd's data, and returns when the cluster is ready again.
func (c *ControlPlane) Snapshot(ctx context.Context) (Snapshot, error) {
	var snapshot Snapshot
	err := c.whileDown(ctx, func(data string) (err error) {
		if snapshot.dir, err = os.MkdirTemp(c.group.dir, "snapshot-"); err != nil {
			return err
		}
		return os.CopyFS(snapshot.dir, os.DirFS(data))
	})
	return snapshot, err
}

// Restore takes the cluster back to a snapshot, resource versions included, and returns when it is ready again.
// A snapshot can be restored many times.
func (c *ControlPlane) Restore(ctx context.Context, snapshot Snapshot) error {
	if filepath.Dir(snapshot.dir) != c.group.dir {
		return errors.New("the snapshot was not taken from this control plane")
	}
	return c.whileDown(ctx, func(data string) error {
		if err := os.RemoveAll(data); err != nil {
			return err
		}
		if err := os.Mkdir(data, 0o700); err != nil {
			return err
		}
		return os.CopyFS(data, os.DirFS(snapshot.dir))
	})
}

func (c *ControlPlane) whileDown(ctx context.Context, work func(data string) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return errStopped
	}
	c.manager.stop(syscall.SIGKILL)
	c.apiServer.stop(syscall.SIGKILL)
	c.etcd.stop(syscall.SIGTERM)
	return errors.Join(work(filepath.Join(c.group.dir, etcdData)), c.startAll(ctx))
}
