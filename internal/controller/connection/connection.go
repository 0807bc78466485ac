package connection

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/osb"
)

// Connection is the way to one broker. It never changes.
type Connection struct {
	// Provider speaks the API version that is pinned, or else the one in the broker's status.
	// Call it only inside [Connection.Do].
	Provider osb.Provider
	// Version is a keyed digest of the broker's uid and generation, and of what it takes from its
	// Secrets. It outlasts restarts and changes to their metadata, and helps nobody to guess a login.
	Version string

	// revision tells from the cache alone that no input has changed.
	revision   string
	apiVersion string
	timeout    time.Duration
	route      *route
	fence      *lease.Fence
}

// route is what connections share while only their Secrets' metadata differs, as after a finalizer is added.
type route struct {
	// All is unset for a compiled-in provider.
	config    osb.ClientConfig
	pinned    string
	transport func() *http.Transport
	client    *osb.Client
}

// newClient returns a client with connections of its own.
func (r *route) newClient(apiVersion string) (*osb.Client, error) {
	config := r.config
	config.APIVersion, config.Transport = apiVersion, r.transport()
	return osb.NewClient(config)
}

func (r *route) close() {
	if r.client != nil {
		r.client.CloseIdleConnections()
	}
}

// SameRoute says whether two connections have the same spec and the same Secret content.
func (c *Connection) SameRoute(other *Connection) bool {
	return other != nil && c.Version == other.Version
}

func (p *Pool) digest(content []byte) string {
	mac := hmac.New(sha256.New, p.cluster.FingerprintKey)
	mac.Write([]byte("connection.v1\x00"))
	mac.Write(content)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func apiVersion(b *v1.ServiceBroker) string { return cmp.Or(b.Spec.APIVersion, b.Status.APIVersion) }

func (p *Pool) build(ctx context.Context, b *v1.ServiceBroker, revision string, old *Connection) (*Connection, error) {
	conn := &Connection{revision: revision, apiVersion: apiVersion(b), timeout: time.Minute, fence: p.cluster.Shard.Fence()}
	if b.Spec.Timeout != nil {
		conn.timeout = b.Spec.Timeout.Duration
	}
	in := inputs{broker: b, live: p.cluster.APIReader, private: p.private(b.Namespace), content: fmt.Appendf(nil, "%s/%d", b.UID, b.Generation)}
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
		conn.Version, conn.route = p.digest(in.content), &route{}
		return conn, nil
	}

	var g *guard
	if p.private(b.Namespace) {
		// With the networks in the version, a change to them ends every back-off.
		g, in.content = p.guard, fmt.Append(in.content, p.guard.networks)
	}
	trust, err := in.tls(ctx)
	if err != nil {
		return nil, err
	}
	r := &route{
		config:    osb.ClientConfig{URL: b.Spec.URL, Timeout: conn.timeout, LenientDelete: b.Spec.LenientDelete},
		pinned:    b.Spec.APIVersion,
		transport: func() *http.Transport { return newTransport(trust, conn.timeout, g) },
	}
	if r.config.Auth, err = in.auth(ctx, r.transport); err != nil {
		return nil, err
	}
	if conn.Version = p.digest(in.content); conn.SameRoute(old) {
		r.config.Auth = old.route.config.Auth // It may hold a token.
	}
	if conn.SameRoute(old) && old.apiVersion == conn.apiVersion {
		r = old.route
	} else if r.client, err = r.newFencedClient(conn.apiVersion, conn.fence); err != nil {
		return nil, condition.Stall(ReasonInvalidSpec, "broker %q: %v", b.Name, err)
	}
	conn.route, conn.Provider = r, r.client
	return conn, nil
}

// Catalog fetches the catalog, and returns the API version that the broker accepted, if it speaks
// HTTP. Unless that is pinned it is negotiated afresh, so that an upgraded broker is noticed.
func (c *Connection) Catalog(ctx context.Context, req osb.CatalogRequest) (catalog osb.Catalog, apiVersion string, err error) {
	var cataloger osb.Cataloger = c.Provider
	if c.route.client != nil {
		negotiator, err := c.route.newClient(c.route.pinned)
		if err != nil {
			return osb.Catalog{}, "", err
		}
		defer func() {
			apiVersion = negotiator.APIVersion()
			negotiator.CloseIdleConnections()
		}()
		cataloger = negotiator
	}
	err = c.do(ctx, func(ctx context.Context) (err error) {
		catalog, err = cataloger.Catalog(ctx, req)
		return err
	})
	return catalog, "", err
}

// CompiledIn reports whether the provider runs in this process.
func (c *Connection) CompiledIn() bool { return c.route.client == nil }

// Do runs one call to the provider under the broker's time-out, and turns a panic into an
// [osb.Unknown] error. It returns only once call has, so that no call outlives its request slot:
// a provider must heed its context. A call whose OAuth2 token was refused runs a second time.
//
// The call is made only while the controller's lease is live, and is cancelled when that runs out.
// The error then wraps [lease.ErrNotHeld], and its kind is [osb.Unreachable] if nothing was sent.
func (c *Connection) Do(ctx context.Context, call func(context.Context) error) error {
	ctx, end, err := c.fence.Begin(ctx)
	if err != nil {
		return errNotSent
	}
	defer end()
	err = c.do(ctx, call)
	if err == nil || !errors.Is(context.Cause(ctx), lease.ErrNotHeld) {
		return err
	}
	switch e, typed := errors.AsType[*osb.Error](err); {
	case typed && e.Status != 0: // The broker's answer came in time.
		return err
	case typed && e.Kind == osb.Unreachable:
		return errNotSent
	}
	return errCutShort
}

func (c *Connection) do(ctx context.Context, call func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			// Any other value than a runtime error may hold parameters or credentials.
			safe, ok := cause.(runtime.Error)
			logged := fmt.Errorf("a value of type %T", cause)
			if ok {
				logged = safe
			}
			log.FromContext(ctx).Error(logged, "The provider panicked", "stack", string(debug.Stack()))
			err = osb.Errorf(osb.Unknown, "the provider panicked; see the controller's log")
		}
	}()
	if c.route.client != nil {
		// The client keeps the time itself, and knows whether a late request was sent.
		login, _ := c.route.config.Auth.(*tokens)
		return login.renewing(func() error { return call(ctx) })
	}
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	err = call(limited)
	if _, typed := errors.AsType[*osb.Error](err); err != nil && !typed && limited.Err() != nil && ctx.Err() == nil {
		return &osb.Error{Kind: osb.Unknown, Description: fmt.Sprintf("the provider did not answer within %s", c.timeout), Err: err}
	}
	return err
}
