package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/check"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/text"
)

// checkFlags holds the flags of broker check.
type checkFlags struct {
	opts                       check.Options
	order                      check.Lifecycle
	lifecycle, strict          bool
	parameters, bindParameters string
	caFile, certFile, keyFile  string
}

func checkCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check URL",
		Short: "Find where a broker departs from the standard",
		Long: "Call a broker as a platform would, and report where it departs from the Open Service Broker API.\n" +
			"It only reads, unless --lifecycle lets it make and delete a real instance and its bindings.\n\n" +
			"The login comes from CHANDLER_BROKER_USERNAME and CHANDLER_BROKER_PASSWORD, or CHANDLER_BROKER_TOKEN.\n" +
			"The exit code is 0 if the check ran to its end, found no error and left nothing behind.",
		Example: "  chandler broker check https://broker.example.com\n" +
			"  chandler broker check http://127.0.0.1:8642 --lifecycle --plan small --second-plan medium",
		Args:              oneArg("give the broker's URL"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.lifecycle, "lifecycle", false, "Provision, bind, update and delete, with repeats. This may cost money")
	flags.StringVar(&f.order.Class, "class", "", "The service to order, by name or id, if the catalog has several")
	flags.StringVar(&f.order.Plan, "plan", "", "The plan to order, by name or id")
	flags.StringVar(&f.order.SecondPlan, "second-plan", "", "A plan that the instance may be moved to")
	flags.StringVar(&f.parameters, "parameters", "", "A JSON or YAML `file` with the instance's parameters")
	flags.StringVar(&f.bindParameters, "bind-parameters", "", "A JSON or YAML `file` with the binding's parameters")
	flags.StringVar(&f.caFile, "ca-file", "", "A PEM `file` with the certificates to trust, in place of the system's")
	flags.StringVar(&f.certFile, "cert-file", "", "A PEM `file` with a client certificate, for mutual TLS")
	flags.StringVar(&f.keyFile, "key-file", "", "A PEM `file` with that certificate's key")
	flags.StringVar(&f.opts.APIVersion, "api-version", "", "The API version to use (default: the newest that the broker accepts)")
	flags.DurationVar(&f.opts.Timeout, "timeout", check.DefaultTimeout, "How long one call may take")
	flags.DurationVar(&f.opts.Wait, "wait", check.DefaultWait, "How long one asynchronous operation may take")
	flags.BoolVar(&f.strict, "strict", false, "Fail on warnings too")
	output := outputFlag(cmd, "text", "json", "yaml")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f.opts.URL = args[0]
		if err := errors.Join(f.readLogin(), f.readTLS(), f.readOrder(cmd)); err != nil {
			return err
		}
		if f.opts.Timeout <= 0 || f.opts.Wait <= 0 {
			return errors.New("--timeout and --wait must be above zero, such as 90s")
		}
		report, err := f.run(cmd)
		if err != nil {
			return err
		}
		if !output.structured() {
			printCheckReport(newScreen(cmd.OutOrStdout()), &report)
		} else if err := output.encode(cmd.OutOrStdout(), report); err != nil {
			return err
		}
		return checkVerdict(&report, f.strict)
	}
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command) (check.Report, error) {
	f.opts.Progress = func(format string, args ...any) { writeLine(cmd.ErrOrStderr(), format, args...) }
	// Neither a closed terminal nor a closed pipe may end the process before it has cleaned up.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	if f.lifecycle {
		defer context.AfterFunc(ctx, func() {
			f.opts.Progress("Interrupted; deleting what was made. Interrupt again to leave the ids above at the broker")
		})()
	}
	return check.Run(ctx, f.opts)
}

func (f *checkFlags) readLogin() error {
	l := check.Login{
		Username: os.Getenv("CHANDLER_BROKER_USERNAME"), Password: os.Getenv("CHANDLER_BROKER_PASSWORD"), Token: os.Getenv("CHANDLER_BROKER_TOKEN"),
	}
	switch f.opts.Login = l; {
	case l.Token != "" && l.Username+l.Password != "":
		return errors.New("there are two logins; unset CHANDLER_BROKER_TOKEN, or CHANDLER_BROKER_USERNAME and CHANDLER_BROKER_PASSWORD")
	case (l.Username == "") != (l.Password == ""):
		return errors.New("the login is half set; set both CHANDLER_BROKER_USERNAME and CHANDLER_BROKER_PASSWORD")
	}
	if u, err := url.Parse(f.opts.URL); err == nil && u.User != nil {
		return errors.New("the URL holds a login; put it in CHANDLER_BROKER_USERNAME and CHANDLER_BROKER_PASSWORD instead")
	}
	return nil
}

func (f *checkFlags) readTLS() error {
	var ca, cert, key []byte
	for _, file := range []struct {
		flag, path string
		into       *[]byte
	}{{"--ca-file", f.caFile, &ca}, {"--cert-file", f.certFile, &cert}, {"--key-file", f.keyFile, &key}} {
		if file.path == "" {
			continue
		}
		data, err := os.ReadFile(file.path)
		if err != nil {
			return fmt.Errorf("%s: %w", file.flag, err)
		}
		*file.into = text.Decode(data)
	}
	f.opts.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	if f.caFile != "" {
		if f.opts.TLS.RootCAs = x509.NewCertPool(); !f.opts.TLS.RootCAs.AppendCertsFromPEM(ca) {
			return fmt.Errorf("--ca-file %s holds no certificate in PEM form", f.caFile)
		}
	}
	if f.certFile+f.keyFile != "" {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("--cert-file and --key-file must hold a certificate and its key in PEM form: %w", err)
		}
		f.opts.TLS.Certificates = []tls.Certificate{pair}
	}
	return nil
}

func (f *checkFlags) readOrder(cmd *cobra.Command) (err error) {
	if !f.lifecycle {
		for _, name := range []string{"plan", "class", "second-plan", "parameters", "bind-parameters"} {
			if cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s is for a check that makes and deletes a real instance; add --lifecycle to allow that", name)
			}
		}
		return nil
	}
	if f.order.Plan == "" {
		return errors.New("--lifecycle makes a real instance; name its plan with --plan")
	}
	f.opts.Lifecycle = &f.order
	if f.order.Parameters, err = readCheckParameters("--parameters", f.parameters); err != nil {
		return err
	}
	f.order.BindParameters, err = readCheckParameters("--bind-parameters", f.bindParameters)
	return err
}

// readCheckParameters treats every value as a secret, because it cannot know which ones are.
func readCheckParameters(flag, path string) (parameters.Set, error) {
	if path == "" {
		return parameters.Set{}, nil
	}
	if path[0] == '{' {
		return parameters.Set{}, fmt.Errorf("%s takes the name of a file; save the parameters in one", flag)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return parameters.Set{}, fmt.Errorf("%s: %w", flag, err)
	}
	return parameters.Merge(nil, []parameters.Source{{Name: flag + " " + path, Secret: true, Data: data, File: true}})
}
