package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/install"
	"github.com/chandler-catalog/chandler/test/harness"
)

const (
	// workers is how many requests the floor, and whoever orders the pairs, has open at once.
	workers    = 16
	namespaces = 10
	// patience bounds a wait for a whole fleet.
	patience = 15 * time.Minute
)

func TestMain(m *testing.M) { harness.Main(m) }

// A rig is a cluster of its own, with a broker that answers at once.
type rig struct {
	*harness.Env
	controller *harness.Controller
	// These are the controller's addresses.
	metrics, probes, pprof string

	namespaces []string
	// made numbers the pairs, the floor's included.
	made int
}

// newRig returns a rig with no controller yet, so that none shares the cores with the floor.
func newRig(tb testing.TB) *rig {
	tb.Helper()
	r := &rig{Env: harness.StartCluster(tb).Unregistered(tb)}
	r.InstallTypes(tb)
	config := rest.CopyConfig(r.Config)
	config.DisableCompression = true
	var err error
	r.Client, err = client.NewWithWatch(config, client.Options{Scheme: r.Client.Scheme()})
	r.Must(err)
	for i := range namespaces {
		r.namespaces = append(r.namespaces, r.NewNamespace(fmt.Sprint(i)))
	}
	return r
}

// start runs the controller as the chart does, and registers the broker.
func (r *rig) start() {
	r.T.Helper()
	if r.metrics, r.probes, r.pprof = harness.Address(r.T), harness.Address(r.T), "0"; *profiles != "" {
		r.pprof = harness.Address(r.T)
	}
	r.controller = r.StartController(r.T, "--leader-elect", "--log-level=info",
		"--metrics-bind-address", r.metrics, "--health-probe-bind-address", r.probes, "--pprof-bind-address", r.pprof)
	// The chart has this policy where Kubernetes can take it.
	r.Must(install.MutatingPolicies(r.T.Context(), r.Config))
	r.Register(r.Broker)
	r.pairs(warmUp)
}

// names returns n that are new, spread over the namespaces.
func (r *rig) names(n int) []client.ObjectKey {
	names := make([]client.ObjectKey, n)
	for i := range names {
		r.made++
		names[i] = client.ObjectKey{Namespace: r.namespaces[r.made%namespaces], Name: fmt.Sprint("pair-", r.made)}
	}
	return names
}

// each does a job for each item, on all the workers.
func each[T any](r *rig, items []T, job func(context.Context, T) error) {
	r.T.Helper()
	group, ctx := errgroup.WithContext(r.T.Context())
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error { return job(ctx, item) })
	}
	r.Must(group.Wait())
}

func (r *rig) instance(name client.ObjectKey, at *harness.Broker) *v1.ServiceInstance {
	instance := r.Instance(name.Name)
	instance.Namespace, instance.Spec.Class = name.Namespace, at.Service.Name
	return instance
}

func (r *rig) binding(name client.ObjectKey) *v1.ServiceBinding {
	binding := r.Binding(name.Name, name.Name)
	binding.Namespace = name.Namespace
	return binding
}

// pairs creates n pairs, and returns the time until the last binding is ready.
func (r *rig) pairs(n int) time.Duration {
	r.T.Helper()
	names := r.names(n)
	ready := r.when("servicebindings", names, isReady)
	began := time.Now()
	each(r, names, func(ctx context.Context, name client.ObjectKey) error {
		if err := r.Client.Create(ctx, r.instance(name, r.Broker)); err != nil {
			return err
		}
		return r.Client.Create(ctx, r.binding(name))
	})
	times := ready()
	return times[len(times)-1].Sub(began)
}
