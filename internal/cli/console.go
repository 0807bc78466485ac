package cli

import (
	"cmp"
	"context"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/chandler-catalog/chandler/internal/console"
)

func consoleCommand() *cobra.Command {
	var (
		opts console.Options
		open bool
	)
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Browse, order and manage services in a browser",
		Long: "Serves the marketplace, your instances and the brokers on loopback, until Ctrl-C.\n" +
			"It acts with your kubeconfig's rights and no others. The address that it prints lets one browser in.",
		Example: "  chandler console -n shop\n  chandler console --listen 127.0.0.1:8080 --open=false",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&opts.Listen, "listen", "127.0.0.1:0", "The loopback address to serve on; port 0 picks a free one")
	cmd.Flags().BoolVar(&open, "open", true, "Open the console in your browser")
	return withCluster(cmd, func(ctx context.Context, s *session, _ []string) error {
		// Report a wrong cluster here, and not later in the browser.
		if _, err := s.client.Classes(ctx, s.client.GlobalNamespace(), ""); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		kubeconfig, _ := kubeconfigOf(cmd).RawConfig() // The session has already read it successfully.
		opts.Namespace, opts.Context = s.namespace, cmp.Or(flagText(cmd, "context"), kubeconfig.CurrentContext)
		opts.Renewed = func(address string) {
			s.note("A browser came with an address that was used already. This one is new:")
			s.result("%s", address)
		}
		server, err := console.Listen(ctx, s.client, opts)
		if err != nil {
			return err
		}
		address := server.Address()
		s.note("The console is at this address, which lets one browser in. Press Ctrl-C to stop it.")
		s.result("%s", address)
		if open {
			browser.Stdout, browser.Stderr = nil, nil
			// Some openers return only when the browser ends.
			go func() {
				if browser.OpenURL(address) != nil {
					s.note("No browser could be started; open the address yourself.")
				}
			}()
		}
		return server.Serve(ctx)
	})
}
