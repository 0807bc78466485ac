package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/chandler-catalog/chandler"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// A session is one command's connection to a cluster.
type session struct {
	client *actions.Client
	cmd    *cobra.Command
	// namespace comes from -n, in which case namespaceGiven is true, or else from the kubeconfig's context.
	namespace      string
	namespaceGiven bool
}

// withCluster gives a command kubectl's flags, and runs it in a session.
func withCluster(cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	flags := cmd.Flags()
	flags.String("kubeconfig", "", "The kubeconfig to use (default: as kubectl)")
	flags.String("context", "", "The kubeconfig's context to use")
	flags.StringP("namespace", "n", "", "The namespace (default: the context's)")
	flags.String("as", "", "The user to act as")
	flags.StringArray("as-group", nil, "A group to act as; may be repeated")
	flags.String("request-timeout", "30s", "How long to wait for each answer from the cluster; 0 for no limit")
	flags.String("global-namespace", chandler.DefaultGlobalNamespace, "The namespace of global brokers and receipts; also "+globalNamespaceVariable)
	if global := os.Getenv(globalNamespaceVariable); global != "" {
		_ = flags.Lookup("global-namespace").Value.Set(global) // A string takes any value.
	}
	flags.IntP("v", "v", 0, "As in svcat; it has no effect")
	flags.Bool("logtostderr", true, "As in svcat; it has no effect")
	flags.Lookup("v").Hidden, flags.Lookup("logtostderr").Hidden = true, true
	completeFlag(cmd, "context", completeContexts)
	completeFlag(cmd, "namespace", fromCluster(func(ctx context.Context, s *session, _ []string) ([]string, error) { return s.client.Namespaces(ctx) }))
	if cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := connect(cmd)
		if err != nil {
			return err
		}
		if err = run(cmd.Context(), s, args); err != nil && hintWithoutNamespace.MatchString(err.Error()) {
			return fmt.Errorf("%w%s", err, s.namespaceFlag())
		}
		return err
	}
	return cmd
}

// globalNamespaceVariable lets users paste the commands in condition messages unchanged, whatever the global namespace is.
const globalNamespaceVariable = "CHANDLER_GLOBAL_NAMESPACE"

// hintWithoutNamespace matches an error that ends in a suggested command which depends on the namespace but has no -n.
var hintWithoutNamespace = regexp.MustCompile(`See: chandler (marketplace|get (instance|binding|broker|classe|plan)s|describe plan)( \S+| '.*')?$`)

// namespaceFlag returns the -n that a suggested command needs in order to work in the session's namespace.
func (s *session) namespaceFlag() string {
	if !s.namespaceGiven {
		return ""
	}
	return " -n " + catalog.ShellWord(s.namespace)
}

// flagText returns the value of a flag, which is empty if the command has no such flag.
func flagText(cmd *cobra.Command, name string) string {
	if flag := cmd.Flag(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

func kubeconfigOf(cmd *cobra.Command) clientcmd.ClientConfig {
	groups, _ := cmd.Flags().GetStringArray("as-group") // withCluster has added it.
	flags := &genericclioptions.ConfigFlags{
		KubeConfig: new(flagText(cmd, "kubeconfig")), Context: new(flagText(cmd, "context")), Namespace: new(flagText(cmd, "namespace")),
		Impersonate: new(flagText(cmd, "as")), ImpersonateGroup: &groups, Timeout: new(flagText(cmd, "request-timeout")),
	}
	return flags.ToRawKubeConfigLoader()
}

// connect makes a session from a command's flags. It makes no request.
func connect(cmd *cobra.Command) (*session, error) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	loader := kubeconfigOf(cmd)
	if name := flagText(cmd, "context"); name != "" {
		if raw, err := loader.RawConfig(); err == nil && raw.Contexts[name] == nil {
			return nil, fmt.Errorf("context %q does not exist in the kubeconfig%s See: kubectl config get-contexts", name, catalog.Suggestion(name, slices.Collect(maps.Keys(raw.Contexts))))
		}
	}
	config, err := restConfig(loader)
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NewWarningWriter(cmd.ErrOrStderr(), rest.WarningWriterOptions{Deduplicate: true})
	s := &session{cmd: cmd}
	if s.namespace, s.namespaceGiven, err = loader.Namespace(); err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if s.client, err = actions.New(config, flagText(cmd, "global-namespace")); err != nil {
		return nil, err
	}
	if s.dryRun() {
		s.client = s.client.DryRun()
	}
	return s, nil
}

// dryRunFlag adds --dry-run, under which the session stores nothing.
func dryRunFlag(cmd *cobra.Command) {
	choiceFlag(cmd, "dry-run", "", "Check the request and change nothing", "server", "client", "none")
	cmd.Flag("dry-run").NoOptDefVal = "server"
}

func (s *session) dryRun() bool {
	mode := flagText(s.cmd, "dry-run")
	return mode == "server" || mode == "client"
}

// restConfig fails if no cluster is configured, where kubectl would try a server on localhost.
func restConfig(loader clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := loader.ClientConfig()
	if err != nil && !clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("reading the kubeconfig: %w; correct that, or name another with --kubeconfig", err)
	}
	if err == nil {
		if config.Host != clientcmd.ClusterDefaults.Server {
			return config, nil
		}
		raw, _ := loader.RawConfig() // ClientConfig has already read it successfully.
		for _, cluster := range raw.Clusters {
			if cluster.Server == config.Host {
				return config, nil
			}
		}
	}
	return nil, fmt.Errorf("no cluster is configured; pass --kubeconfig and --context, or set %s", clientcmd.RecommendedConfigPathEnvVar)
}
