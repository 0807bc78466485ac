package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/chandler-catalog/chandler"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/text"
)

// A session is one command's connection to a cluster.
type session struct {
	*actions.Client
	cmd *cobra.Command
	// namespace is that of -n, or else of the kubeconfig's context. named says that -n gave it.
	namespace string
	named     bool
}

// withCluster gives a command kubectl's flags, and runs it in a session.
func withCluster(cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	flags := &genericclioptions.ConfigFlags{
		KubeConfig: new(""), Context: new(""), Namespace: new(""),
		Impersonate: new(""), ImpersonateGroup: new([]string{}), Timeout: new("30s"),
	}
	flags.AddFlags(cmd.Flags())
	global := cmd.Flags().String("global-namespace", chandler.DefaultGlobalNamespace, "The namespace of global brokers and receipts")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		log.SetLogger(logr.Discard())
		loader := flags.ToRawKubeConfigLoader()
		config, err := restConfig(loader)
		if err != nil {
			return err
		}
		config.QPS, config.WarningHandler = -1, rest.NewWarningWriter(cmd.ErrOrStderr(), rest.WarningWriterOptions{Deduplicate: true})
		s := &session{cmd: cmd}
		if s.namespace, s.named, err = loader.Namespace(); err != nil {
			return fmt.Errorf("reading the kubeconfig: %w", err)
		}
		if s.Client, err = actions.New(config, *global); err != nil {
			return err
		}
		return run(cmd.Context(), s, args)
	}
	return cmd
}

// restConfig refuses kubectl's guess at a server on this machine when no cluster is configured.
func restConfig(loader clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := loader.ClientConfig()
	if err != nil && !clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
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

// confirm states a consequence, and asks whether to go on.
func (s *session) confirm(ctx context.Context, consequence string) error {
	in, ok := s.cmd.InOrStdin().(*os.File)
	if !ok || !term.IsTerminal(int(in.Fd())) {
		return fmt.Errorf("%s. There is no terminal to ask on; to go on, add --yes", consequence)
	}
	s.note("%s.", consequence)
	fmt.Fprint(s.cmd.ErrOrStderr(), "Go on? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // The end of input means no.
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-answer:
		if slices.Contains([]string{"y", "yes"}, line) {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("stopped; nothing was changed")
}
