// Package controller puts the three loops together and runs them.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/controller/binding"
	"github.com/chandler-catalog/chandler/internal/controller/broker"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/instance"
	"github.com/chandler-catalog/chandler/internal/controller/metrics"
	"github.com/chandler-catalog/chandler/internal/controller/remote"
	"github.com/chandler-catalog/chandler/internal/controller/requester"
	"github.com/chandler-catalog/chandler/internal/controller/shard"
	"github.com/chandler-catalog/chandler/internal/install"
	"github.com/chandler-catalog/chandler/osb"
)

// Options are those of chandler.Options, which documents them.
type Options struct {
	GlobalNamespace string
	ClusterID       string
	InstallTypes    bool
	BrokerSelector  string

	PrivateBrokerNetworks []netip.Prefix

	Providers map[string]osb.Provider
	Controls  []control.Factory
	Reconcile <-chan client.Object

	LeaderElect            bool
	MetricsBindAddress     string
	HealthProbeBindAddress string
	PprofBindAddress       string
	Logger                 logr.Logger
}

// Run runs the loops until ctx ends.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	if err := opts.validate(); err != nil {
		return err
	}
	opts.Logger = discreet(opts.Logger)
	ctx = logr.NewContext(ctx, opts.Logger)
	cfg = rest.CopyConfig(cfg)
	if cfg.QPS == 0 {
		// The API server's own fairness does this job better than a client's fixed rate.
		cfg.QPS = -1
	}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return uncompressed{next} })

	mgr, err := assemble(ctx, cfg, opts)
	if err == nil {
		err = mgr.Start(ctx)
	} else if ctx.Err() != nil {
		return nil //nolint:nilerr // A stop during the start is no failure.
	}
	return err
}

// uncompressed asks for plain replies. Near the API server, compression costs both ends more than it
// saves. Config.DisableCompression would open a second connection, which outlives [Run].
type uncompressed struct{ next http.RoundTripper }

func (u uncompressed) RoundTrip(request *http.Request) (*http.Response, error) {
	request = utilnet.CloneRequest(request)
	request.Header.Set("Accept-Encoding", "identity")
	return u.next.RoundTrip(request)
}

func (u uncompressed) WrappedRoundTripper() http.RoundTripper { return u.next }

func (o Options) validate() error {
	if problems := validation.IsDNS1123Label(o.GlobalNamespace); len(problems) > 0 {
		return fmt.Errorf("the global namespace %q is no valid name: %s", o.GlobalNamespace, problems[0])
	}
	for _, network := range o.PrivateBrokerNetworks {
		if !network.IsValid() || network.Addr().Is4In6() || network != network.Masked() {
			return fmt.Errorf("the private broker network %s is not a plain CIDR; write it with no host bits, like 10.96.0.0/12 or fd00::/64", network)
		}
	}
	for name, provider := range o.Providers {
		if name == v1.ProviderOSB || name == "" || provider == nil {
			return fmt.Errorf("provider %q is nil, or has a name that is empty or reserved", name)
		}
	}
	return nil
}

func assemble(ctx context.Context, cfg *rest.Config, opts Options) (ctrl.Manager, error) {
	part, err := shard.New(opts.BrokerSelector)
	if err != nil {
		return nil, err
	}
	if opts.InstallTypes {
		if err := installTypes(ctx, cfg); err != nil {
			return nil, err
		}
		if err := errors.Join(installNamespace(ctx, cfg, opts.GlobalNamespace), install.Policies(ctx, cfg), install.Roles(ctx, cfg)); err != nil {
			return nil, err
		}
		readers := install.Readers(ctx, cfg, opts.GlobalNamespace)
		if err := unlessGoing(ctx, cfg, readers, corev1.SchemeGroupVersion.WithResource("namespaces"), opts.GlobalNamespace); err != nil {
			return nil, err
		}
	}
	measures := metrics.New(opts.GlobalNamespace)
	mgr, err := newManager(ctx, cfg, opts, part, measures)
	if err != nil {
		return nil, err
	}
	if opts.InstallTypes {
		if err := mgr.Add(installMutatingPolicies(cfg, opts.Logger)); err != nil {
			return nil, err
		}
	}
	live, err := client.New(cfg, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return nil, err
	}
	id, err := clusterID(ctx, live, opts.ClusterID)
	if err != nil {
		return nil, err
	}
	c, err := cluster.New(ctx, mgr, id, opts.GlobalNamespace)
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("Chandler's types are not installed; apply the CRDs, or let the controller install them: %w", err) //nolint:staticcheck // A name.
	} else if err != nil {
		return nil, err
	}
	if c.Key, err = cluster.LoadKey(ctx, live, opts.GlobalNamespace); err != nil {
		return nil, err
	}

	c.Shard = part
	part.Connect(c.Client, live, leaseNamespace(opts.GlobalNamespace), c.Brokers.Wake)

	shared := remote.Shared{
		Cluster: c, Pool: connection.NewPool(c, opts.Providers, opts.PrivateBrokerNetworks), Metrics: measures,
		Turns: &remote.Turns{}, Load: &remote.Load{}, Stamping: &requester.Policy{},
	}
	opts.Logger.Info("starting", "clusterID", id, "globalNamespace", opts.GlobalNamespace, "brokerSelector", part.Name)
	return mgr, errors.Join(
		measures.Watch(ctx, c.Cache, part, mgr.Elected()),
		broker.Setup(mgr, c, shared.Pool, measures),
		instance.Setup(mgr, shared),
		binding.Setup(mgr, shared, opts.Controls, live),
		mgr.Add(requests(shared, opts.Reconcile)),
		mgr.AddHealthzCheck("alive", healthz.Ping),
		mgr.AddReadyzCheck("caches", cachesFilled(c)),
	)
}

func newManager(ctx context.Context, cfg *rest.Config, opts Options, part *shard.Shard, measures *metrics.Metrics) (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if opts.MetricsBindAddress == "" {
		opts.MetricsBindAddress = "0"
	}
	caches, err := cluster.CacheOptions(cfg, opts.GlobalNamespace)
	if err != nil {
		return nil, err
	}
	lease, err := newLease(cfg, part, opts.GlobalNamespace)
	if err != nil {
		return nil, err
	}
	return ctrl.NewManager(cfg, ctrl.Options{
		Scheme:      scheme,
		Logger:      opts.Logger,
		BaseContext: func() context.Context { return context.WithoutCancel(ctx) },
		Cache:       caches,
		// A program may call Start again after it returned.
		Controller:                          config.Controller{SkipNameValidation: new(true), CacheSyncTimeout: 10 * time.Minute},
		Metrics:                             measures.Server(opts.MetricsBindAddress),
		HealthProbeBindAddress:              opts.HealthProbeBindAddress,
		PprofBindAddress:                    opts.PprofBindAddress,
		LeaderElection:                      opts.LeaderElect || part.Split(),
		LeaderElectionID:                    shard.Lease(part.Name),
		LeaderElectionResourceLockInterface: lease,
		LeaderElectionReleaseOnCancel:       true,
		// A standby looks every 0.5 to 1.1 s, so it follows a clean exit within that, and a crash within 17 s.
		// A leader that cannot renew gives up 3 s before the lease ends.
		LeaseDuration: new(14 * time.Second),
		RenewDeadline: new(renewDeadline),
		RetryPeriod:   new(500 * time.Millisecond),
	})
}

const renewDeadline = 10 * time.Second

// newLease returns a lock that records no event, so that a restart writes nothing but the lease.
func newLease(cfg *rest.Config, part *shard.Shard, global string) (resourcelock.Interface, error) {
	config := rest.AddUserAgent(rest.CopyConfig(cfg), "leader-election")
	// One request that hangs must not cost the lease.
	config.Timeout = renewDeadline / 2
	leases, err := coordinationv1.NewForConfig(config)
	host, _ := os.Hostname()
	return &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: leaseNamespace(global), Name: shard.Lease(part.Name)},
		Client:    leases, LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + uuid.NewString()},
	}, err
}

// leaseNamespace prefers the pod's own namespace: a lease in the global one is deleted with it, just
// when only the controller can let that deletion end.
func leaseNamespace(global string) string { return cmp.Or(os.Getenv("POD_NAMESPACE"), global) }

func clusterID(ctx context.Context, c client.Reader, given string) (string, error) {
	if given != "" {
		return given, nil
	}
	var system corev1.Namespace
	if err := c.Get(ctx, types.NamespacedName{Name: "kube-system"}, &system); err != nil {
		return "", fmt.Errorf("reading the uid of kube-system, which is the default cluster id: %w", err)
	}
	return string(system.UID), nil
}

// requests passes a program's wishes on to the loops. It reads them on every replica, so that no
// sender blocks on one that is not the leader.
func requests(shared remote.Shared, objects <-chan client.Object) manager.Runnable {
	return everyReplica(func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case obj, open := <-objects:
				switch obj.(type) {
				case *v1.ServiceBroker:
					shared.Pool.RequestRefresh(client.ObjectKeyFromObject(obj))
				case *v1.ServiceInstance:
					shared.Instances.Wake(client.ObjectKeyFromObject(obj))
				case *v1.ServiceBinding:
					shared.Bindings.Wake(client.ObjectKeyFromObject(obj))
				default:
					if !open {
						return nil
					}
					logr.FromContextOrDiscard(ctx).Info("only brokers, instances and bindings can be reconciled", "type", fmt.Sprintf("%T", obj))
				}
			}
		}
	})
}

// installMutatingPolicies runs beside the loops, since it waits on a new cluster and they need not.
func installMutatingPolicies(cfg *rest.Config, logger logr.Logger) manager.Runnable {
	return everyReplica(func(ctx context.Context) error {
		if err := install.MutatingPolicies(ctx, cfg); err != nil && ctx.Err() == nil {
			logger.Error(err, "brokers are not told who asked; correct this and restart the controller")
		}
		return nil
	})
}

type everyReplica manager.RunnableFunc

func (f everyReplica) Start(ctx context.Context) error { return f(ctx) }
func (everyReplica) NeedLeaderElection() bool          { return false }

func cachesFilled(c *cluster.Cluster) healthz.Checker {
	return func(req *http.Request) error {
		ctx, cancel := context.WithTimeout(req.Context(), time.Second)
		defer cancel()
		if !c.Filled(ctx) {
			return errors.New("the caches are still filling")
		}
		return nil
	}
}
