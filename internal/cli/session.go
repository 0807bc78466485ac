package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/chandler-catalog/chandler"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/text"
)

// A session is one command's connection to a cluster.
type session struct {
	client *actions.Client
	cmd    *cobra.Command
	// namespace is that of -n, or else of the kubeconfig's context. named says that -n gave it.
	namespace string
	named     bool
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
	completeFlag(cmd, "namespace", live(func(ctx context.Context, s *session, _ []string) ([]string, error) { return s.client.Namespaces(ctx) }))
	if cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := connect(cmd)
		if err != nil {
			return err
		}
		if err = run(cmd.Context(), s, args); err != nil && namespaceless.MatchString(err.Error()) {
			return fmt.Errorf("%w%s", err, s.namespaceFlag())
		}
		return err
	}
	return cmd
}

// globalNamespaceVariable lets the commands that conditions name work as they are, wherever the global namespace is.
const globalNamespaceVariable = "CHANDLER_GLOBAL_NAMESPACE"

// namespaceless matches an error that ends in a command whose result depends on a namespace that it does not name.
var namespaceless = regexp.MustCompile(`See: chandler (marketplace|get (instance|binding|broker|classe|plan)s|describe plan)( \S+| '.*')?$`)

// namespaceFlag is what another command needs in order to work in the session's namespace.
func (s *session) namespaceFlag() string {
	if !s.named {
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
	if s.namespace, s.named, err = loader.Namespace(); err != nil {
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

// restConfig refuses kubectl's guess at a server on this machine when no cluster is configured.
func restConfig(loader clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := loader.ClientConfig()
	if err != nil && !clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("reading the kubeconfig: %w; correct that, or name another with --kubeconfig", err)
	}
	if err == nil {
		if config.Host != clientcmd.ClusterDefaults.Server {
			return config, nil
		}
		raw, _ := loader.RawConfig() // ClientConfig has read it without fault.
		for _, cluster := range raw.Clusters {
			if cluster.Server == config.Host {
				return config, nil
			}
		}
	}
	return nil, fmt.Errorf("no cluster is configured; pass --kubeconfig and --context, or set %s", clientcmd.RecommendedConfigPathEnvVar)
}

const maxLine = 4096

// writeLine writes one line, in which text from users and brokers cannot steer the terminal.
func writeLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, text.Clean(fmt.Sprintf(format, args...), maxLine))
}

// say writes a result, and note a remark.
func (s *session) say(format string, args ...any)  { writeLine(s.cmd.OutOrStdout(), format, args...) }
func (s *session) note(format string, args ...any) { writeLine(s.cmd.ErrOrStderr(), format, args...) }

// did says what a command changed.
func (s *session) did(format string, args ...any) {
	if s.dryRun() {
		format += " (dry run)"
	}
	s.say(format, args...)
}

func (s *session) warn(caveats ...string) {
	for _, caveat := range caveats {
		s.note("warning: %s", caveat)
	}
}

// onTerminal reports whether there is a person to ask.
func (s *session) onTerminal() bool {
	in, ok := s.cmd.InOrStdin().(*os.File)
	return ok && term.IsTerminal(int(in.Fd()))
}

var errStopped = errors.New("stopped; nothing was changed")

// confirm states a consequence, and asks on the terminal whether to go on.
func (s *session) confirm(ctx context.Context, consequence string) error {
	if !s.onTerminal() {
		return fmt.Errorf("%s. There is no terminal to ask on; to go on, add --yes", consequence)
	}
	return s.ask(ctx, consequence)
}

// ask states a consequence, and reads from the standard input whether to go on.
func (s *session) ask(ctx context.Context, consequence string) error {
	s.note("%s.", consequence)
	fmt.Fprint(s.cmd.ErrOrStderr(), "Go on? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.cmd.InOrStdin()).ReadString('\n') // The end of input means no.
		answer <- line
	}()
	var line string
	select {
	case line = <-answer:
	case <-ctx.Done():
	}
	if !s.onTerminal() || !strings.HasSuffix(line, "\n") {
		fmt.Fprintln(s.cmd.ErrOrStderr())
	}
	switch {
	case slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line))):
		return nil
	case !s.onTerminal():
		return fmt.Errorf("%w. To go on, add --yes", errStopped)
	}
	return errStopped
}

func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "Do not ask")
}
