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
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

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

func unreadable(b *v1.ServiceBroker, name string, err error) error {
	if apierrors.IsNotFound(err) {
		return condition.Stall(ReasonSecretNotFound, "broker %q needs Secret %q, which does not exist in namespace %s; create it", b.Name, name, b.Namespace)
	}
	return condition.Wait(ReasonSecretUnreadable, "cannot read Secret %q of broker %q: %v", name, b.Name, err)
}

// secretReader builds a broker's login and TLS settings from its Secrets, which it reads from the API server.
type secretReader struct {
	broker    *v1.ServiceBroker
	apiReader client.Reader
	// private is set for a tenant's broker, whose values are limited in size.
	private bool
	// content accumulates every value that was read, as the input to [Connection.Version].
	content []byte
}

// asCredential never decodes, since a credential can be any bytes.
func asCredential(value []byte) string { return text.TrimCredential(string(value)) }

func asPEM(value []byte) string { return asCredential(text.Decode(value)) }

// read returns the converted values of a Secret's keys.
func (r *secretReader) read(ctx context.Context, name string, convert func([]byte) string, keys ...string) ([]string, error) {
	var secret corev1.Secret
	if err := r.apiReader.Get(ctx, client.ObjectKey{Namespace: r.broker.Namespace, Name: name}, &secret); err != nil {
		return nil, unreadable(r.broker, name, err)
	}
	values := make([]string, len(keys))
	for i, key := range keys {
		value, ok := secret.Data[key]
		if !ok {
			return nil, r.invalid(name, "has no key %q, only %s; add it", key, text.Clean(fmt.Sprintf("%q", slices.Sorted(maps.Keys(secret.Data))), 200))
		}
		if r.private && len(value) > memlimit.Large {
			return nil, r.invalid(name, "has %d KiB in key %q, and the limit for a private broker is %d KiB; store less", len(value)>>10+1, key, memlimit.Large>>10)
		}
		values[i] = convert(value)
		r.content = fmt.Appendf(r.content, " %q", asCredential(value))
	}
	return values, nil
}

func (r *secretReader) invalid(secret, format string, args ...any) error {
	return condition.Stall(ReasonSecretInvalid, "Secret %q of broker %q in namespace %s %s", secret, r.broker.Name, r.broker.Namespace, fmt.Sprintf(format, args...))
}

func (r *secretReader) auth(ctx context.Context, transport func() *http.Transport) (osb.Authenticator, error) {
	name := naming.AuthSecret(r.broker)
	if name == "" {
		return nil, nil
	}
	if r.broker.Spec.Auth.Basic != nil {
		login, err := r.read(ctx, name, asCredential, "username", "password")
		if err != nil {
			return nil, err
		}
		return osb.BasicAuth(login[0], login[1]), nil
	}
	if spec := r.broker.Spec.Auth.OAuth2; spec != nil {
		if u, err := url.Parse(spec.TokenURL); err != nil || u.Hostname() == "" {
			return nil, condition.Stall(ReasonInvalidSpec, "spec.auth.oauth2.tokenURL of broker %q is not valid; write it like https://login.example.com/oauth/token", r.broker.Name)
		}
		login, err := r.read(ctx, name, asCredential, "clientID", "clientSecret")
		if err != nil {
			return nil, err
		}
		return newOAuth2Auth(&clientcredentials.Config{ClientID: login[0], ClientSecret: login[1], TokenURL: spec.TokenURL, Scopes: spec.Scopes}, transport()), nil
	}
	token, err := r.read(ctx, name, asCredential, "token")
	if err != nil {
		return nil, err
	}
	if token[0] == "" || strings.ContainsFunc(token[0], unicode.IsControl) {
		return nil, r.invalid(name, "has a token that is empty or holds control characters; store it as one line of UTF-8")
	}
	return osb.BearerToken(token[0]), nil
}

func (r *secretReader) tls(ctx context.Context) (*tls.Config, error) {
	spec := r.broker.Spec.TLS
	if spec == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: spec.InsecureSkipVerify} //nolint:gosec // The operator asked for it.
	if spec.CABundle != "" || spec.CASecretRef != nil {
		config.RootCAs = x509.NewCertPool()
	}
	if spec.CABundle != "" && !config.RootCAs.AppendCertsFromPEM(text.Decode([]byte(spec.CABundle))) {
		return nil, condition.Stall(ReasonInvalidCA, "spec.tls.caBundle of broker %q holds no PEM certificate; give the text that starts with -----BEGIN CERTIFICATE-----, not its base64", r.broker.Name)
	}
	if ref := spec.CASecretRef; ref != nil {
		pem, err := r.read(ctx, ref.Name, asPEM, "ca.crt")
		if err != nil {
			return nil, err
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(pem[0])) {
			return nil, condition.Stall(ReasonInvalidCA, "key ca.crt of Secret %q, which broker %q names, holds no PEM certificate; store the text that starts with -----BEGIN CERTIFICATE-----", ref.Name, r.broker.Name)
		}
	}
	if ref := spec.ClientCertSecretRef; ref != nil {
		pem, err := r.read(ctx, ref.Name, asPEM, corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair([]byte(pem[0]), []byte(pem[1]))
		if err != nil { // The error is not shown, because it can quote the key.
			return nil, r.invalid(ref.Name, "holds no usable client certificate; store a PEM certificate in tls.crt, and its own unencrypted PEM key in tls.key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
