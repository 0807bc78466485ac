// Package controller sets up the broker, instance and binding controllers, and runs them.
package controller

import (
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
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/controller/binding"
	"github.com/chandler-catalog/chandler/internal/controller/broker"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/instance"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/controller/metrics"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/controller/requester"
	"github.com/chandler-catalog/chandler/internal/controller/rollout"
	"github.com/chandler-catalog/chandler/internal/controller/shard"
	"github.com/chandler-catalog/chandler/internal/store/fingerprintkey"
	"github.com/chandler-catalog/chandler/osb"
)

// Options are those of chandler.Options, which documents them.
type Options struct {
	GlobalNamespace string
	ClusterID       string
	InstallTypes    bool
	CatalogReaders  []rbacv1.Subject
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

// Run runs the controllers until ctx ends. If the lease is lost, it starts them again as a standby.
func Run(ctx context.Context, cfg *rest.Config, opts Options) error {
	if err := opts.validate(); err != nil {
		return err
	}
	opts.Logger = discreet(opts.Logger)
	ctx = logr.NewContext(ctx, opts.Logger)
	cfg = rest.CopyConfig(cfg)
	if cfg.QPS == 0 {
		// API Priority and Fairness protects the API server better than a fixed rate limit in the client.
		cfg.QPS = -1
	}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return uncompressed{next} })

	host, _ := os.Hostname()
	p := &process{cfg: cfg, opts: opts, identity: host + "_" + uuid.NewString()}
	for {
		err := p.runTerm(ctx)
		if !errors.Is(err, lease.ErrSuperseded) {
			return err
		}
		opts.Logger.Info("stopped working, and starting again as a standby", "cause", err.Error())
		p.opts.InstallTypes = false
	}
}

// A process holds what is kept when the lease is lost. Everything else is built again for each term as leader.
type process struct {
	// cfg can write without holding the lease, so it is only for the lease itself and for the installation.
	cfg      *rest.Config
	opts     Options
	identity string
	// key is the fingerprint key of the last term.
	key []byte
}

// runTerm waits for the lease and then runs the controllers, until ctx ends or the lease is lost.
func (p *process) runTerm(ctx context.Context) error {
	term, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	mgr, lock, err := p.assemble(term, stop)
	if err != nil {
		if ctx.Err() != nil {
			return nil // Being stopped while starting is not a failure.
		}
		return err
	}
	err = mgr.Start(term)

	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseRequestTimeout)
	defer cancel()
	if err := lock.Release(releasing); err != nil {
		p.opts.Logger.Error(err, "the lease was not released, so the next controller waits for it to lapse")
	}
	if err == nil && ctx.Err() == nil {
		return context.Cause(term)
	}
	return err
}

// uncompressed asks for uncompressed replies. Near the API server, compression costs both ends more than it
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
	if o.CatalogReaders != nil && !o.InstallTypes {
		return errors.New("the catalog's readers are set only by a controller that installs the types; turn that on, or set them where the roles are installed, as with the chart's value catalogReaders")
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

func (p *process) assemble(ctx context.Context, stop func(error)) (ctrl.Manager, *lease.Lock, error) {
	opts := p.opts
	part, err := shard.New(opts.BrokerSelector)
	if err != nil {
		return nil, nil, err
	}
	if opts.InstallTypes {
		if err := installAll(ctx, p.cfg, opts.GlobalNamespace, opts.CatalogReaders); err != nil {
			return nil, nil, err
		}
	}
	leases, err := p.newLeases(ctx, part, stop)
	if err != nil {
		return nil, nil, err
	}
	measures := metrics.New(opts.GlobalNamespace)
	mgr, err := newManager(ctx, p.cfg, opts, leases.Own, measures)
	if err != nil {
		return nil, nil, err
	}
	if opts.InstallTypes {
		if err := mgr.Add(installMutatingPolicies(p.cfg, opts.Logger)); err != nil {
			return nil, nil, err
		}
	}
	live, err := client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return nil, nil, err
	}
	c, err := p.newCluster(ctx, mgr)
	if err != nil {
		return nil, nil, err
	}
	c.Shard = part
	part.Connect(c.Client, c.APIReader, leases, c.Brokers.Enqueue)

	shared := reconciler.Dependencies{
		Cluster: c, Connections: connection.NewPool(c, opts.Providers, opts.PrivateBrokerNetworks), Metrics: measures,
		Locks: &limits.InstanceLock{}, Load: &limits.Load{}, Requesters: &requester.Policy{},
	}
	opts.Logger.Info("starting", "clusterID", c.ID, "globalNamespace", opts.GlobalNamespace, "brokerSelector", part.Name,
		"lease", leases.Own.Describe(), "identity", p.identity)
	return mgr, leases.Own, errors.Join(
		measures.Watch(ctx, c.Cache, part, mgr.Elected()),
		broker.Setup(mgr, c, shared.Connections, measures),
		rollout.Setup(mgr, c),
		instance.Setup(mgr, shared),
		binding.Setup(mgr, shared, opts.Controls, live),
		mgr.Add(requests(shared, opts.Reconcile)),
		mgr.Add(yieldToPeer(part, stop)),
		mgr.AddHealthzCheck("alive", healthz.Ping),
		mgr.AddReadyzCheck("caches", cachesFilled(c)),
	)
}

func (p *process) newCluster(ctx context.Context, mgr ctrl.Manager) (*kube.Cluster, error) {
	// The first controller to start makes the key, before it has the lease.
	unfenced, err := client.New(p.cfg, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	id, err := clusterID(ctx, unfenced, p.opts.ClusterID)
	if err != nil {
		return nil, err
	}
	c, err := kube.New(ctx, mgr, id, p.opts.GlobalNamespace)
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("Chandler's types are not installed; apply the CRDs, or let the controller install them: %w", err) //nolint:staticcheck // A name.
	} else if err != nil {
		return nil, err
	}
	// The global namespace may be gone since the last term, and private brokers are still to be served.
	if key, err := fingerprintkey.Load(ctx, unfenced, p.opts.GlobalNamespace); err == nil {
		p.key = key
	} else if p.key == nil {
		return nil, err
	}
	c.FingerprintKey = p.key
	return c, nil
}

// newManager returns a manager whose controllers start once the lock is held, and whose clients write only while it is.
func newManager(ctx context.Context, cfg *rest.Config, opts Options, lock *lease.Lock, measures *metrics.Metrics) (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if opts.MetricsBindAddress == "" {
		opts.MetricsBindAddress = "0"
	}
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(lock.Fence.Writes)
	caches, err := kube.CacheOptions(cfg, opts.GlobalNamespace)
	if err != nil {
		return nil, err
	}
	return ctrl.NewManager(cfg, ctrl.Options{
		Scheme:      scheme,
		Logger:      opts.Logger,
		BaseContext: func() context.Context { return context.WithoutCancel(ctx) },
		Cache:       caches,
		// A program may call Start again after it returned.
		Controller:             config.Controller{SkipNameValidation: new(true), CacheSyncTimeout: 10 * time.Minute},
		Metrics:                measures.Server(opts.MetricsBindAddress),
		HealthProbeBindAddress: opts.HealthProbeBindAddress,
		PprofBindAddress:       opts.PprofBindAddress,
		// The lock is released by runTerm. Leader election would release it with calls in flight,
		// and without checking that it has not passed to another controller.
		LeaderElection:                      true,
		LeaderElectionID:                    lock.Lease().Name,
		LeaderElectionResourceLockInterface: lock,
		LeaseDuration:                       new(lease.Forever),
		RenewDeadline:                       new(lease.Forever / 2),
		// A standby reads the lease every 0.5 to 1.1 s, so it takes over after a clean exit within that, and after a crash within 17 s.
		RetryPeriod: new(500 * time.Millisecond),
	})
}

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

// requests enqueues the objects that a program sends on Options.Reconcile. It runs on every replica, so that
// a sender does not block on a standby.
func requests(shared reconciler.Dependencies, objects <-chan client.Object) manager.Runnable {
	return everyReplica(func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case obj, open := <-objects:
				switch obj.(type) {
				case *v1.ServiceBroker:
					shared.Connections.RequestRefresh(client.ObjectKeyFromObject(obj))
				case *v1.ServiceInstance:
					shared.Cluster.Instances.Enqueue(client.ObjectKeyFromObject(obj))
				case *v1.ServiceBinding:
					shared.Cluster.Bindings.Enqueue(client.ObjectKeyFromObject(obj))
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

type everyReplica manager.RunnableFunc

func (f everyReplica) Start(ctx context.Context) error { return f(ctx) }
func (everyReplica) NeedLeaderElection() bool          { return false }

func cachesFilled(c *kube.Cluster) healthz.Checker {
	return func(req *http.Request) error {
		ctx, cancel := context.WithTimeout(req.Context(), time.Second)
		defer cancel()
		if !c.WaitForCacheSync(ctx) {
			return errors.New("the caches are still filling")
		}
		return nil
	}
}
