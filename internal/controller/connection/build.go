package connection

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/osb"
)

// cacheKey returns the versions of a broker and its Secrets, read from the cache. It fails if the broker may not be called.
func (p *Pool) cacheKey(ctx context.Context, b *v1.ServiceBroker) (string, error) {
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

// build makes a connection, and reuses the token and the HTTP client of old if they are still valid. old may be nil.
func (p *Pool) build(ctx context.Context, b *v1.ServiceBroker, cacheKey string, old *Connection) (*Connection, error) {
	conn := &Connection{cacheKey: cacheKey, apiVersion: apiVersion(b), timeout: time.Minute, fence: p.cluster.Shard.Fence()}
	if b.Spec.Timeout != nil {
		conn.timeout = b.Spec.Timeout.Duration
	}
	secrets := secretReader{broker: b, apiReader: p.cluster.APIReader, private: p.private(b.Namespace), content: fmt.Appendf(nil, "%s/%d", b.UID, b.Generation)}
	if name := cmp.Or(b.Spec.Provider, v1.ProviderOSB); name != v1.ProviderOSB {
		if p.private(b.Namespace) {
			return nil, condition.Stall(ReasonProviderNotAllowed, "broker %q is private, and a compiled-in provider acts with the operator's rights; "+
				"set spec.url instead of spec.provider, or ask an operator to register it in namespace %s", b.Name, p.cluster.GlobalNamespace)
		}
		if conn.Provider = p.providers[name]; conn.Provider == nil {
			known := append([]string{v1.ProviderOSB}, slices.Sorted(maps.Keys(p.providers))...)
			return nil, condition.Stall(ReasonUnknownProvider, "broker %q names the provider %q, which is not compiled into this controller; set spec.provider to one of: %s",
				b.Name, name, strings.Join(known, ", "))
		}
		conn.Version, conn.clients = p.digest(secrets.content), &clientFactory{}
		return conn, nil
	}

	var allowlist *allowlistDialer
	if p.private(b.Namespace) {
		// The networks are part of the Version, so that changing them ends every back-off.
		allowlist, secrets.content = p.allowlist, fmt.Append(secrets.content, p.allowlist.networks)
	}
	tlsConfig, err := secrets.tls(ctx)
	if err != nil {
		return nil, err
	}
	f := &clientFactory{
		config:        osb.ClientConfig{URL: b.Spec.URL, Timeout: conn.timeout, LenientDelete: b.Spec.LenientDelete},
		pinnedVersion: b.Spec.APIVersion,
		newTransport:  func() *http.Transport { return newTransport(tlsConfig, conn.timeout, allowlist) },
	}
	if f.config.Auth, err = secrets.auth(ctx, f.newTransport); err != nil {
		return nil, err
	}
	if conn.Version = p.digest(secrets.content); conn.SameInputs(old) {
		f.config.Auth = old.clients.config.Auth // It may hold a token.
	}
	if conn.SameInputs(old) && old.apiVersion == conn.apiVersion {
		f = old.clients
	} else if f.shared, err = f.newFencedClient(conn.apiVersion, conn.fence); err != nil {
		return nil, condition.Stall(ReasonInvalidSpec, "broker %q: %v", b.Name, err)
	}
	conn.clients, conn.Provider = f, f.shared
	return conn, nil
}

func (p *Pool) digest(content []byte) string {
	mac := hmac.New(sha256.New, p.cluster.FingerprintKey)
	mac.Write([]byte("connection.v1\x00"))
	mac.Write(content)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func apiVersion(b *v1.ServiceBroker) string { return cmp.Or(b.Spec.APIVersion, b.Status.APIVersion) }
