package connection

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/oauth2/clientcredentials"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// The reasons why there is no connection to a broker.
const (
	ReasonPrivateBrokersOff  condition.Reason = "PrivateBrokersOff"
	ReasonAddressRefused     condition.Reason = "AddressRefused"
	ReasonProviderNotAllowed condition.Reason = "ProviderNotAllowed"
	ReasonUnknownProvider    condition.Reason = "UnknownProvider"
	ReasonInvalidSpec        condition.Reason = "InvalidBrokerSpec"
	ReasonSecretNotFound     condition.Reason = "BrokerSecretNotFound"
	ReasonSecretInvalid      condition.Reason = "BrokerSecretInvalid"
	ReasonInvalidCA          condition.Reason = "InvalidCA"
	// ReasonSecretUnreadable is the only one that passes unaided, so it needs a retry.
	ReasonSecretUnreadable condition.Reason = "BrokerSecretUnreadable"
)

const byteOrderMark = "\uFEFF"

// Secrets returns the names of the Secrets that a broker refers to.
func Secrets(b *v1.ServiceBroker) []string {
	var names []string
	if name := naming.AuthSecret(b); name != "" {
		names = append(names, name)
	}
	if spec := b.Spec.TLS; spec != nil {
		for _, ref := range []*v1.LocalReference{spec.CASecretRef, spec.ClientCertSecretRef} {
			if ref != nil && !slices.Contains(names, ref.Name) {
				names = append(names, ref.Name)
			}
		}
	}
	return names
}

func (p *Pool) revision(ctx context.Context, b *v1.ServiceBroker) (string, error) {
	if !p.Serves(b.Namespace) {
		return "", condition.Stall(ReasonPrivateBrokersOff, "broker %q is outside the global namespace, and private brokers are off; create it in namespace %s, "+
			"or ask an operator to set --private-broker-networks", b.Name, p.cluster.GlobalNamespace)
	}
	if p.private(b.Namespace) && kube.SpecTooLarge(b) {
		return "", condition.Stall(ReasonInvalidSpec, "the spec of private broker %q is past the limit of %d KiB; shorten spec.tls.caBundle or spec.offers",
			b.Name, memlimit.Large>>10)
	}
	versions := fmt.Appendf(nil, "%s/%d", b.UID, b.Generation)
	for _, name := range Secrets(b) {
		secret, err := p.cluster.SecretMeta(ctx, client.ObjectKey{Namespace: b.Namespace, Name: name})
		if err != nil {
			return "", unreadable(b, name, err)
		}
		versions = fmt.Appendf(versions, " %s/%s", secret.UID, secret.ResourceVersion)
	}
	return string(versions), nil
}

func unreadable(b *v1.ServiceBroker, name string, err error) error {
	if apierrors.IsNotFound(err) {
		return condition.Stall(ReasonSecretNotFound, "broker %q needs Secret %q, which does not exist in namespace %s; create it", b.Name, name, b.Namespace)
	}
	return condition.Wait(ReasonSecretUnreadable, "cannot read Secret %q of broker %q: %v", name, b.Name, err)
}

// inputs reads a broker's Secrets live.
type inputs struct {
	broker *v1.ServiceBroker
	live   client.Reader
	// private says that the broker is a tenant's, so that little may be kept for it.
	private bool
	// content gathers all that was read.
	content []byte
}

// read returns the values of keys, less what editors and echo add around them.
func (in *inputs) read(ctx context.Context, name string, keys ...string) ([]string, error) {
	var secret corev1.Secret
	if err := in.live.Get(ctx, client.ObjectKey{Namespace: in.broker.Namespace, Name: name}, &secret); err != nil {
		return nil, unreadable(in.broker, name, err)
	}
	values := make([]string, len(keys))
	for i, key := range keys {
		value, ok := secret.Data[key]
		if !ok {
			return nil, in.invalid(name, "has no key %q, only %s; add it", key, text.Clean(fmt.Sprintf("%q", slices.Sorted(maps.Keys(secret.Data))), 200))
		}
		if in.private && len(value) > memlimit.Large {
			return nil, in.invalid(name, "has %d KiB in key %q, and the limit for a private broker is %d KiB; store less", len(value)>>10+1, key, memlimit.Large>>10)
		}
		values[i] = strings.TrimRight(strings.TrimPrefix(string(value), byteOrderMark), "\r\n")
		in.content = fmt.Appendf(in.content, " %q", values[i])
	}
	return values, nil
}

func (in *inputs) invalid(secret, format string, args ...any) error {
	return condition.Stall(ReasonSecretInvalid, "Secret %q of broker %q in namespace %s %s", secret, in.broker.Name, in.broker.Namespace, fmt.Sprintf(format, args...))
}

func (in *inputs) auth(ctx context.Context, transport func() *http.Transport) (osb.Authenticator, error) {
	name := naming.AuthSecret(in.broker)
	if name == "" {
		return nil, nil
	}
	if in.broker.Spec.Auth.Basic != nil {
		login, err := in.read(ctx, name, "username", "password")
		if err != nil {
			return nil, err
		}
		return osb.BasicAuth(login[0], login[1]), nil
	}
	if spec := in.broker.Spec.Auth.OAuth2; spec != nil {
		if u, err := url.Parse(spec.TokenURL); err != nil || u.Hostname() == "" {
			return nil, condition.Stall(ReasonInvalidSpec, "spec.auth.oauth2.tokenURL of broker %q is not valid; write it like https://login.example.com/oauth/token", in.broker.Name)
		}
		login, err := in.read(ctx, name, "clientID", "clientSecret")
		if err != nil {
			return nil, err
		}
		return newTokens(&clientcredentials.Config{ClientID: login[0], ClientSecret: login[1], TokenURL: spec.TokenURL, Scopes: spec.Scopes}, transport()), nil
	}
	token, err := in.read(ctx, name, "token")
	if err != nil {
		return nil, err
	}
	if token[0] == "" || strings.ContainsFunc(token[0], unicode.IsControl) {
		return nil, in.invalid(name, "has a token that is empty or holds control characters; store it as one line of UTF-8")
	}
	return osb.BearerToken(token[0]), nil
}

func (in *inputs) tls(ctx context.Context) (*tls.Config, error) {
	spec := in.broker.Spec.TLS
	if spec == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: spec.InsecureSkipVerify} //nolint:gosec // The operator asked for it.
	if spec.CABundle != "" || spec.CASecretRef != nil {
		config.RootCAs = x509.NewCertPool()
	}
	if spec.CABundle != "" && !config.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(spec.CABundle, byteOrderMark))) {
		return nil, condition.Stall(ReasonInvalidCA, "spec.tls.caBundle of broker %q holds no PEM certificate; give the text that starts with -----BEGIN CERTIFICATE-----, not its base64", in.broker.Name)
	}
	if ref := spec.CASecretRef; ref != nil {
		pem, err := in.read(ctx, ref.Name, "ca.crt")
		if err != nil {
			return nil, err
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(pem[0])) {
			return nil, condition.Stall(ReasonInvalidCA, "key ca.crt of Secret %q, which broker %q names, holds no PEM certificate; store the text that starts with -----BEGIN CERTIFICATE-----", ref.Name, in.broker.Name)
		}
	}
	if ref := spec.ClientCertSecretRef; ref != nil {
		pem, err := in.read(ctx, ref.Name, corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair([]byte(pem[0]), []byte(pem[1]))
		if err != nil { // Its text can quote the key.
			return nil, in.invalid(ref.Name, "holds no usable client certificate; store a PEM certificate in tls.crt, and its own unencrypted PEM key in tls.key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
