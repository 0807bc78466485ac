package connection

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"runtime/debug"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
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
	// ReasonSecretUnreadable is the only transient reason, and so the only one that is retried.
	ReasonSecretUnreadable condition.Reason = "BrokerSecretUnreadable"
)

// Connection is an immutable client for one broker.
type Connection struct {
	// Provider speaks the API version that is pinned, or else the one in the broker's status.
	// Call it only inside [Connection.Do].
	Provider osb.Provider
	// Version is a keyed digest of the broker's uid and generation, and of the values read from its Secrets. It survives
	// restarts and changes to the Secrets' metadata, and cannot be used to guess a login.
	Version string

	// cacheKey is computed from the cache alone. The connection is rebuilt when it changes.
	cacheKey   string
	apiVersion string
	timeout    time.Duration
	clients    *clientFactory
	fence      *lease.Fence
}

// clientFactory makes a broker's HTTP clients, and is empty for a compiled-in provider. A rebuilt connection keeps it if
// only the metadata of a Secret has changed, as when a finalizer is added.
type clientFactory struct {
	config        osb.ClientConfig
	pinnedVersion string
	newTransport  func() *http.Transport
	shared        *osb.Client
}

func (f *clientFactory) newClient(apiVersion string, transport *http.Transport, auth osb.Authenticator) (*osb.Client, error) {
	config := f.config
	config.APIVersion, config.Transport, config.Auth = apiVersion, transport, auth
	return osb.NewClient(config)
}

func (f *clientFactory) close() {
	if f.shared != nil {
		f.shared.CloseIdleConnections()
	}
}

// SameInputs reports whether two connections were built from the same spec and the same Secret values.
func (c *Connection) SameInputs(other *Connection) bool {
	return other != nil && c.Version == other.Version
}

// Catalog fetches the catalog, and returns the API version that an HTTP broker accepted. A version that is not pinned is
// negotiated again each time, so that a broker's upgrade is noticed.
func (c *Connection) Catalog(ctx context.Context, req osb.CatalogRequest) (catalog osb.Catalog, apiVersion string, err error) {
	var cataloger osb.Cataloger = c.Provider
	if !c.CompiledIn() {
		negotiator, err := c.clients.newClient(c.clients.pinnedVersion, c.clients.newTransport(), c.clients.config.Auth)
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
func (c *Connection) CompiledIn() bool { return c.clients.shared == nil }

// Do runs one call to the provider under the broker's time-out, and turns a panic into an [osb.Unknown] error. It waits for
// call to return, so that no call outlives its request slot; a provider must therefore honour its context. A call whose
// OAuth2 token was refused runs a second time.
//
// The call is made only while the controller holds its lease, and is cancelled when the lease expires. The error then wraps
// [lease.ErrNotHeld], and its kind is [osb.Unreachable] if nothing was sent.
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
	return errCancelled
}

func (c *Connection) do(ctx context.Context, call func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			// Only a runtime error is logged in full, since any other value may hold parameters or credentials.
			logged := fmt.Errorf("a value of type %T", cause)
			if safe, ok := cause.(runtime.Error); ok {
				logged = safe
			}
			log.FromContext(ctx).Error(logged, "The provider panicked", "stack", string(debug.Stack()))
			err = osb.Errorf(osb.Unknown, "the provider panicked; see the controller's log")
		}
	}()
	if !c.CompiledIn() {
		// The HTTP client applies the time-out itself, because it knows whether the request was sent.
		login, _ := c.clients.config.Auth.(*oauth2Auth)
		return login.retryUnauthorized(func() error { return call(ctx) })
	}
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	err = call(limited)
	if _, typed := errors.AsType[*osb.Error](err); err != nil && !typed && limited.Err() != nil && ctx.Err() == nil {
		return &osb.Error{Kind: osb.Unknown, Description: fmt.Sprintf("the provider did not answer within %s", c.timeout), Err: err}
	}
	return err
}
