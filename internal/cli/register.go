package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/migrate"
	"github.com/chandler-catalog/chandler/internal/text"
)

// The values of --scope. A broker with cluster scope is one in the global namespace.
const (
	scopeCluster   = "cluster"
	scopeNamespace = "namespace"
	scopeAll       = "all"
)

// brokerIn finds a broker in a scope. Without a scope, it prefers the namespace's own broker to the global one.
func (s *session) brokerIn(ctx context.Context, scope, name string) (actions.Ref, error) {
	switch scope {
	case scopeCluster:
		return actions.Ref{Kind: actions.Broker, Namespace: s.client.GlobalNamespace(), Name: name}, nil
	case scopeNamespace:
		return actions.Ref{Kind: actions.Broker, Namespace: s.namespace, Name: name}, nil
	}
	return s.client.FindBroker(ctx, s.namespace, name)
}

// registerFlags holds the flags that describe a broker.
type registerFlags struct {
	url, basic, bearer, ca string
	skipTLS                bool
	relist                 *choice
	interval               time.Duration
	classes, plans         []string
}

// manualRelist means "never", because a broker always has a refresh interval.
const manualRelist = 10 * 365 * 24 * time.Hour

func (r *registerFlags) spec() (spec v1.ServiceBrokerSpec, err error) {
	spec.URL = strings.TrimSpace(r.url)
	switch {
	case spec.URL == "":
		return spec, errors.New("give the broker's address with --url")
	case r.basic != "" && r.bearer != "":
		return spec, errors.New("a broker has one login; leave out --basic-secret or --bearer-secret")
	case r.basic != "":
		spec.Auth = &v1.BrokerAuth{Basic: &v1.SecretAuth{SecretRef: v1.LocalReference{Name: r.basic}}}
	case r.bearer != "":
		spec.Auth = &v1.BrokerAuth{Bearer: &v1.SecretAuth{SecretRef: v1.LocalReference{Name: r.bearer}}}
	}
	if r.relist.value == "manual" {
		spec.RefreshInterval = &metav1.Duration{Duration: manualRelist}
	} else if r.interval != 0 {
		spec.RefreshInterval = &metav1.Duration{Duration: r.interval}
	}
	if r.ca != "" || r.skipTLS {
		spec.TLS = &v1.BrokerTLS{InsecureSkipVerify: r.skipTLS}
	}
	if r.ca != "" {
		if spec.TLS.CABundle, err = readCertificates(r.ca); err != nil {
			return spec, err
		}
	}
	// Svcat reads these as CSV, so a script may quote one that has a comma.
	for _, selectors := range [][]string{r.classes, r.plans} {
		for i := range selectors {
			selectors[i] = strings.ReplaceAll(selectors[i], `"`, "")
		}
	}
	spec.Offers, err = migrate.Offers(r.classes, r.plans)
	return spec, err
}

// readCertificates returns a file's certificates as PEM. It drops everything else in the file, such as a private key.
func readCertificates(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--ca: %w", err)
	}
	if _, err := x509.ParseCertificate(data); err == nil {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: data})), nil
	}
	// PEM is ASCII, so any other character ends a line. Bundles that were joined with cat can have some between blocks.
	var lines, bundle strings.Builder
	for line := range strings.FieldsFuncSeq(string(text.Decode(data)), func(r rune) bool { return r == '\n' || r == '\r' || r >= utf8.RuneSelf }) {
		lines.WriteString(strings.TrimSpace(line) + "\n")
	}
	for block, rest := pem.Decode([]byte(lines.String())); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			bundle.Write(pem.EncodeToMemory(block))
		}
	}
	if bundle.Len() == 0 {
		return "", fmt.Errorf("--ca: %s holds no certificate; give a file in PEM or DER", path)
	}
	return bundle.String(), nil
}

func scopeFlag(cmd *cobra.Command) *choice {
	return choiceFlag(cmd, "scope", "", "Whom the broker serves", scopeNamespace, scopeCluster)
}

func registerCommand() *cobra.Command {
	var (
		ref   actions.Ref
		r     registerFlags
		scope *choice
		out   submitFlags
	)
	cmd := withCluster(&cobra.Command{
		Use:   "register NAME --url URL",
		Short: "Add a broker, whose services then appear in the marketplace",
		Long: "Create a broker. With --scope cluster it serves every namespace, and its login Secret must be in the global namespace.\n" +
			"Without, it is private to the namespace, which works only where the operator allows private brokers.",
		Example: "  chandler register data --scope cluster --url https://broker.example.com --basic-secret data-login --wait",
		Args:    nameInto(&ref, actions.Broker),
	}, func(ctx context.Context, s *session, _ []string) error {
		spec, err := r.spec()
		if err != nil {
			return err
		}
		if ref, err = s.brokerIn(ctx, cmp.Or(scope.value, scopeNamespace), ref.Name); err != nil {
			return err
		}
		d, err := actions.DraftBroker(ref.Namespace, ref.Name, spec)
		if err != nil {
			return err
		}
		if login := cmp.Or(r.basic, r.bearer); login != "" && s.client.LacksSecret(ctx, ref.Namespace, login) {
			d.Caveats = append(d.Caveats, fmt.Sprintf("namespace %s has no Secret %q; a broker's login must be in its own namespace, so create it there", ref.Namespace, login))
		}
		if ref.Namespace == s.client.GlobalNamespace() {
			return out.submit(ctx, s, d, "is registered for the whole cluster")
		}
		if scope.value == "" {
			d.Caveats = append(d.Caveats, "this broker is private to its namespace; one for the whole cluster needs --scope cluster")
		}
		return out.submit(ctx, s, d, "is registered for namespace %s", ref.Namespace)
	})
	flags := cmd.Flags()
	flags.StringVar(&r.url, "url", "", "The broker's address, without /v2")
	flags.StringVar(&r.basic, "basic-secret", "", "A Secret with the keys username and password")
	flags.StringVar(&r.bearer, "bearer-secret", "", "A Secret with the key token")
	flags.StringVar(&r.ca, "ca", "", "A `FILE` of certificates to trust, in place of the system's")
	flags.BoolVar(&r.skipTLS, "skip-tls", false, "Accept any certificate, and so let anyone on the path read credentials")
	flags.DurationVar(&r.interval, "relist-duration", 0, "How often to fetch the catalog (default 10m)")
	flags.StringArrayVar(&r.classes, "class-restrictions", nil, "Offer only the classes that fit a `SELECTOR`, such as 'spec.externalName in (mysql,redis)'")
	flags.StringArrayVar(&r.plans, "plan-restrictions", nil, "Offer only the plans that fit a `SELECTOR`, such as spec.free=true")
	r.relist = choiceFlag(cmd, "relist-behavior", "", "Whether the catalog is fetched on a timer", "duration", "manual")
	scope = scopeFlag(cmd)
	out.addFlags(cmd)
	return cmd
}

func deregisterCommand() *cobra.Command {
	var (
		ref   actions.Ref
		r     deleteFlags
		scope *choice
	)
	cmd := withCluster(&cobra.Command{
		Use:               "deregister NAME",
		SuggestFor:        []string{"unregister"},
		Short:             "Remove a broker",
		Long:              "Delete a broker. No service is deleted: one that is in use takes no new orders, and is removed with its last instance.",
		Example:           "  chandler deregister data --scope cluster",
		Args:              nameInto(&ref, actions.Broker),
		ValidArgsFunction: completeName(actions.Broker),
	}, func(ctx context.Context, s *session, _ []string) (err error) {
		if ref, err = s.brokerIn(ctx, cmp.Or(scope.value, scopeNamespace), ref.Name); err != nil {
			return err
		}
		if err = r.remove(ctx, s, ref); apierrors.IsNotFound(err) && scope.value == "" {
			if global, absent := s.client.FindBroker(ctx, s.namespace, ref.Name); absent == nil {
				return fmt.Errorf("%s serves the whole cluster; to remove it, add --scope cluster", global)
			}
		}
		return err
	})
	scope = scopeFlag(cmd)
	r.addFlags(cmd)
	return cmd
}

func syncCommand() *cobra.Command {
	var (
		ref   actions.Ref
		scope *choice
	)
	cmd := withCluster(&cobra.Command{
		Use:               "sync [broker] NAME",
		Aliases:           []string{"relist"},
		Short:             "Fetch a broker's catalog now",
		Long:              "Ask for a refresh. Without --scope, the broker is looked for in the namespace and then in the global one.",
		Example:           "  chandler sync broker data",
		Args:              nameInto(&ref, actions.Broker),
		ValidArgsFunction: completeName(actions.Broker),
	}, func(ctx context.Context, s *session, _ []string) (err error) {
		if ref, err = s.brokerIn(ctx, scope.value, ref.Name); err != nil {
			return err
		}
		if err := s.client.Retry(ctx, ref); err != nil {
			return err
		}
		s.reportChange("%s is asked for its catalog", ref)
		return nil
	})
	scope = scopeFlag(cmd)
	dryRunFlag(cmd)
	return cmd
}
