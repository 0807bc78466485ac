package harness

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/controlplane"
)

// An outage is a start of the API server, which forbids everything until it has read the roles.
type outage struct{ from, to time.Time }

// RestartAPIServer is the control plane's, and excuses the refusals meanwhile.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	return c.duringOutage(ctx, func() error { return c.ControlPlane.RestartAPIServer(ctx) })
}

// Snapshot is the control plane's, and excuses the refusals meanwhile.
func (c *Cluster) Snapshot(ctx context.Context) (snapshot controlplane.Snapshot, err error) {
	err = c.duringOutage(ctx, func() (err error) {
		snapshot, err = c.ControlPlane.Snapshot(ctx)
		return err
	})
	return snapshot, err
}

// Restore is the control plane's, and excuses the refusals meanwhile.
func (c *Cluster) Restore(ctx context.Context, snapshot controlplane.Snapshot) error {
	return c.duringOutage(ctx, func() error { return c.ControlPlane.Restore(ctx, snapshot) })
}

// duringOutage runs a restart, and waits until the API server takes writes.
func (c *Cluster) duringOutage(ctx context.Context, restart func() error) error {
	from := time.Now()
	err := restart()
	c.noteOutage(ctx, from)
	if err != nil {
		return err
	}
	return c.awaitAdmission(ctx)
}

// noteOutage asks the authorizer, since the API server can say that it is ready before that has the roles.
func (c *Cluster) noteOutage(ctx context.Context, from time.Time) {
	const timeToLog = 5 * time.Second
	if len(c.Controllers()) > 0 {
		_ = c.awaitRoles(ctx) // Rights that never come back show as refusals after the outage.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outages = append(c.outages, outage{from, time.Now().Add(timeToLog)})
}

// awaitAdmission waits for the kinds that a mutating policy matches. An API server that has just started
// answers 503 for them, until it has read their schemas.
func (c *Cluster) awaitAdmission(ctx context.Context) (err error) {
	probe := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "probe"}
	for _, obj := range []client.Object{
		&v1.ServiceInstance{ObjectMeta: probe, Spec: v1.ServiceInstanceSpec{Class: "probe"}},
		&v1.ServiceBinding{ObjectMeta: probe, Spec: v1.ServiceBindingSpec{InstanceRef: v1.Reference{Name: "probe"}}},
	} {
		if !poll(func() bool {
			err = c.Client.Create(ctx, obj, client.DryRunAll)
			return !apierrors.IsServiceUnavailable(err)
		}) {
			return fmt.Errorf("the restarted API server takes no writes: %w", err)
		}
	}
	return nil
}
