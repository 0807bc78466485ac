// Package chandler runs a service catalog for Kubernetes inside any Go program.
//
// An operator registers a broker that speaks the Open Service Broker API; a team applies a
// ServiceInstance and a ServiceBinding; working credentials arrive in a Secret. [Start] runs the
// controllers that make this so. The kinds are in package api/v1, and a back end is an [osb.Provider].
package chandler

import (
	"context"
	"errors"
	"net/netip"

	"github.com/go-logr/logr"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/controller"
	"github.com/chandler-catalog/chandler/internal/install"
	"github.com/chandler-catalog/chandler/osb"
)

// DefaultGlobalNamespace is where the brokers that serve the whole cluster live, unless
// [Options] names another place.
const DefaultGlobalNamespace = "chandler-catalog"

// Options configure [Start]. The zero value runs one controller against installed types, with no
// open port.
type Options struct {
	// GlobalNamespace holds the brokers that serve the whole cluster, and the receipts.
	GlobalNamespace string
	// ClusterID identifies the cluster in records and to brokers. The default is the uid of the
	// namespace kube-system. Objects recorded under another id stall until they are claimed.
	ClusterID string
	// InstallTypes first installs the CRDs, the admission policies and the global namespace.
	InstallTypes bool
	// CatalogReaders may read the classes and plans in the global namespace. It needs InstallTypes,
	// which then makes them the only subjects of the RoleBinding chandler-catalog-reader. An empty
	// list means nobody. Nil leaves that RoleBinding as it is, or creates it for every authenticated user.
	CatalogReaders []rbacv1.Subject
	// BrokerSelector is a label selector, such as "chandler.dev/shard=blue". With one, the controller
	// is a shard: it serves only the brokers that match, with their instances and bindings, under
	// a lease of its own. The shard that matches no labels at all also serves what has no broker.
	BrokerSelector string

	// PrivateBrokerNetworks are all that brokers outside the global namespace may reach. Whoever can
	// register one can have the controller send requests there. With none, private brokers are off.
	PrivateBrokerNetworks []netip.Prefix

	// Providers are back ends in this process. A ServiceBroker picks one by name in spec.provider.
	Providers map[string]osb.Provider
	// Controls keep more things for each binding. They run after Chandler's own, in order.
	Controls []control.Factory
	// Reconcile takes brokers, instances and bindings that should be looked at now. Only their
	// type, namespace and name count. A broker's catalog is fetched again.
	Reconcile <-chan client.Object

	// LeaderElect has no effect: every controller holds a lease, as [Start] describes.
	LeaderElect bool
	// MetricsBindAddress and HealthProbeBindAddress are where /metrics, and /healthz and /readyz,
	// are served. Empty or "0" turns each off.
	MetricsBindAddress     string
	HealthProbeBindAddress string
	// PprofBindAddress is where Go's profiles are served, to anyone who can connect. Empty or "0" turns that off.
	PprofBindAddress string
	// Logger takes the log. The default is slog's. Verbosity above 4 is never used, because
	// Kubernetes' client would then print the Secrets that it sends. It also becomes
	// controller-runtime's global logger, unless the program has set one.
	Logger logr.Logger
}

// Start runs the broker, instance and binding controllers until ctx ends, and then returns nil.
// Before that it returns only the first fatal error.
//
// The controllers work only while the process holds a Lease, in the namespace that the environment
// variable POD_NAMESPACE names or else in the global one. It needs the rights to get, create and
// update Leases there; a ServiceAccount that lacks them in the global namespace tries its own.
// While another controller does the work, this one logs that and waits.
func Start(ctx context.Context, config *rest.Config, opts Options) error {
	if config == nil {
		return errors.New("chandler: no Kubernetes configuration was given")
	}
	if opts.GlobalNamespace == "" {
		opts.GlobalNamespace = DefaultGlobalNamespace
	}
	return controller.Run(ctx, config, controller.Options(opts))
}

// InstallTypes applies the CRDs and waits until each is served. It upgrades older ones, never
// downgrades newer ones, and is safe for several processes at once. It returns every failure, joined.
func InstallTypes(ctx context.Context, config *rest.Config) error {
	return install.Types(ctx, config)
}
