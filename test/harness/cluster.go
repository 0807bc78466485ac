package harness

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/install"
	"github.com/chandler-catalog/chandler/test/controlplane"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

// Cluster is a control plane, and all that tests run on it.
type Cluster struct {
	*controlplane.ControlPlane
	// Client is an administrator's, with no cache.
	Client client.WithWatch
	// Installed says that the test installs Chandler itself, so that starting a controller installs nothing.
	Installed bool

	mu          sync.Mutex
	envs        int
	secrets     []string
	expected    [][]string
	outages     []outage
	logs        []*Log
	controllers []*Controller
	// brokers stay up as long as the cluster, so that no left-over object calls a port that another test has taken.
	brokers []*faultybroker.Broker
}

// StartCluster starts an empty cluster, with no types and no controller, that stops with the test.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	c, err := startCluster()
	if err != nil {
		t.Fatalf("starting a cluster: %v", err)
	}
	t.Cleanup(func() {
		if err := c.stop(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func startCluster() (*Cluster, error) {
	// The first start on a machine may have to build Kubernetes.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
	defer cancel()
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	plane, err := controlplane.Start(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{ControlPlane: plane, secrets: []string{faultybroker.PasswordPrefix, faultybroker.Password, SecretPrefix}}
	if c.Client, err = client.NewWithWatch(plane.Config, client.Options{Scheme: scheme}); err != nil {
		return nil, errors.Join(err, plane.Stop())
	}
	return c, nil
}

// InstallTypes installs the CRDs and the global namespace, for a test that needs them before any controller runs.
func (c *Cluster) InstallTypes(t testing.TB) {
	t.Helper()
	if err := c.installTypes(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func (c *Cluster) installTypes(ctx context.Context) error {
	global := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: GlobalNamespace}}
	return errors.Join(install.Types(ctx, c.Config), client.IgnoreAlreadyExists(c.Client.Create(ctx, global)))
}

// Controllers returns every controller that was started on the cluster, oldest first.
func (c *Cluster) Controllers() []*Controller {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.controllers)
}

func (c *Cluster) stop() error {
	var errs []error
	for _, controller := range c.Controllers() {
		errs = append(errs, controller.stop(), c.refusals(controller.Log))
	}
	errs = append(errs, c.audit())
	for _, b := range c.brokers {
		b.Close()
	}
	return errors.Join(append(errs, c.Stop())...)
}
