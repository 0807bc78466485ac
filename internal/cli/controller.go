package cli

import (
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/chandler-catalog/chandler"
	"github.com/chandler-catalog/chandler/internal/timing"
)

func controllerCommand() *cobra.Command {
	var (
		opts     chandler.Options
		rules    = clientcmd.NewDefaultClientConfigLoadingRules()
		level    string
		networks []string
		readers  []string
		speedup  int
	)
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the controller",
		Long: "Run the broker, instance and binding controllers until interrupted. On an empty cluster it installs its own\n" +
			"types, admission policies and global namespace. It logs JSON to standard error.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			levels := map[string]slog.Level{"error": slog.LevelError, "info": slog.LevelInfo, "debug": -1}
			threshold, ok := levels[level]
			if !ok {
				return fmt.Errorf("--log-level is %q; use error, info or debug", level)
			}
			for _, cidr := range networks {
				network, err := netip.ParsePrefix(strings.TrimSpace(cidr))
				if err != nil {
					return fmt.Errorf("--private-broker-networks holds %q; list CIDRs, like 10.96.0.0/12,192.0.2.7/32", cidr)
				}
				opts.PrivateBrokerNetworks = append(opts.PrivateBrokerNetworks, network)
			}
			if cmd.Flags().Changed("catalog-readers") {
				var err error
				if opts.CatalogReaders, err = parseCatalogReaders(readers); err != nil {
					return err
				}
			}
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
			if clientcmd.IsEmptyConfig(err) {
				return fmt.Errorf("no cluster is configured; pass --kubeconfig, or set %s", clientcmd.RecommendedConfigPathEnvVar)
			} else if err != nil {
				return fmt.Errorf("reading the kubeconfig: %w", err)
			}
			opts.Logger = logr.FromSlogHandler(slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: threshold}))
			klog.SetLogger(opts.Logger)
			saveMemory(opts.PprofBindAddress != "0" && opts.PprofBindAddress != "")
			return chandler.Start(timing.NewContext(cmd.Context(), timing.Speedup(speedup)), config, opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "the kubeconfig to use (default: as kubectl, or the pod's service account)")
	flags.StringVar(&opts.GlobalNamespace, "global-namespace", chandler.DefaultGlobalNamespace, "the namespace whose brokers serve the whole cluster")
	flags.StringVar(&opts.ClusterID, "cluster-id", "", "identifies this cluster in records and to brokers (default: the uid of kube-system)")
	flags.BoolVar(&opts.InstallTypes, "install-types", true, "install the CRDs, the admission policies and the global namespace")
	flags.StringSliceVar(&readers, "catalog-readers", nil, "who may read the global classes and plans, as Group:NAME, User:NAME or ServiceAccount:NAMESPACE/NAME; "+
		"empty for nobody (default: as they are, or every authenticated user on a new cluster)")
	flags.StringSliceVar(&networks, "private-broker-networks", nil, "CIDRs that brokers outside the global namespace may reach (default: none, and such brokers are off)")
	flags.BoolVar(&opts.LeaderElect, "leader-elect", false, "has no effect: a controller always holds a lease, in $POD_NAMESPACE or else the global namespace")
	flags.StringVar(&opts.BrokerSelector, "broker-selector", "", "serve only the brokers that this label selector matches, under a lease of its own")
	flags.StringVar(&opts.MetricsBindAddress, "metrics-bind-address", ":8080", "where to serve /metrics; 0 turns it off")
	flags.StringVar(&opts.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz; 0 turns it off")
	flags.StringVar(&opts.PprofBindAddress, "pprof-bind-address", "0", "where to serve Go's profiles, with no login; 0 turns it off")
	flags.StringVar(&level, "log-level", "info", "error, info or debug; no level shows a secret")
	flags.IntVar(&speedup, "test-speedup", 1, "for Chandler's own tests: divides back-off by this number")
	flags.Lookup("test-speedup").Hidden = true
	return cmd
}

// parseCatalogReaders never returns nil for no entries, since that would mean the default.
func parseCatalogReaders(entries []string) ([]rbacv1.Subject, error) {
	subjects := []rbacv1.Subject{}
	for _, entry := range entries {
		kind, name, _ := strings.Cut(strings.TrimSpace(entry), ":")
		namespace, account, _ := strings.Cut(name, "/")
		switch {
		case (kind == rbacv1.GroupKind || kind == rbacv1.UserKind) && name != "":
			subjects = append(subjects, rbacv1.Subject{Kind: kind, Name: name})
		case kind == rbacv1.ServiceAccountKind && namespace != "" && account != "":
			subjects = append(subjects, rbacv1.Subject{Kind: kind, Namespace: namespace, Name: account})
		default:
			return nil, fmt.Errorf("--catalog-readers holds %q; write Group:NAME, User:NAME or ServiceAccount:NAMESPACE/NAME", entry)
		}
	}
	return subjects, nil
}

// saveMemory tunes the runtime for a process whose heap is mostly caches. GOGC overrides it.
func saveMemory(profiled bool) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	if !profiled {
		runtime.MemProfileRate = 0
	}
}
