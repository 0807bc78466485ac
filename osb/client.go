package osb

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chandler-catalog/chandler/internal/text"
)

// ClientConfig says how to reach a broker. Only URL is required.
type ClientConfig struct {
	// URL is the broker's http or https address, with any path that comes before /v2.
	URL string
	// Auth sets the credentials of each request. Nil sends none.
	Auth Authenticator
	// TLS configures the default transport. Nil trusts the system's certificate authorities.
	TLS *tls.Config
	// Transport replaces the default one, which honours the proxy variables. TLS is then unused.
	// Unless it reports to [net/http/httptrace], its failures other than to dial are [Unknown].
	Transport http.RoundTripper
	// APIVersion pins a version from 2.11 to 2.17. When it is empty the client starts at 2.17,
	// and [Client.Catalog] steps down until the broker accepts one.
	APIVersion string
	// Timeout bounds a whole call, from authentication to the reply's last byte. Zero means 60 seconds.
	Timeout time.Duration
	// LenientDelete reads a 404 to a delete as [Gone], and a 204 or an empty 200 as [Done]. It
	// also takes plain text with a 404 or a 410 for the broker's own answer, but never an HTML page.
	LenientDelete bool
}

// Client is the [Provider] that calls a broker over HTTP. It is safe for concurrent use.
//
// Every error from a call is an [*Error], whose text quotes neither a raw reply nor the client's
// credentials. The client follows no redirect, repeats no change, and withholds whatever is newer
// than the API version in use. A 404, 409 or 410 is [NotFound], [Conflict] or [Gone] only if its
// body is JSON or empty, since anything else may be a proxy's page. A catalog may have 32 MiB, and
// any other reply 1 MiB.
type Client struct {
	base          string
	auth          Authenticator
	transport     http.RoundTripper
	timeout       time.Duration
	lenientDelete bool
	pinned        bool
	minor         atomic.Int32
}

var _ interface {
	Provider
	Updater
	InstanceFetcher
	BindingFetcher
} = (*Client)(nil)

// NewClient checks the configuration and returns a client. It does not call the broker.
func NewClient(cfg ClientConfig) (*Client, error) {
	base, err := baseURL(cfg.URL)
	if err != nil {
		return nil, err
	}
	if cfg.Timeout < 0 {
		return nil, fmt.Errorf("the timeout %s is negative", cfg.Timeout)
	}
	v := newestVersion
	if cfg.APIVersion != "" {
		var ok bool
		if v, ok = parseVersion(cfg.APIVersion); !ok || v < oldestVersion || v > newestVersion {
			return nil, fmt.Errorf("API version %q is not supported; use one from %s to %s, or none to negotiate",
				text.Clean(cfg.APIVersion, 20), oldestVersion, newestVersion)
		}
	}
	c := &Client{
		base:          base,
		auth:          cfg.Auth,
		transport:     cfg.Transport,
		timeout:       cmp.Or(cfg.Timeout, time.Minute),
		lenientDelete: cfg.LenientDelete,
		pinned:        cfg.APIVersion != "",
	}
	c.minor.Store(int32(v))
	if c.transport == nil {
		c.transport = &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			DialContext:            (&net.Dialer{Timeout: c.timeout}).DialContext,
			TLSClientConfig:        cfg.TLS.Clone(),
			TLSHandshakeTimeout:    c.timeout,
			ForceAttemptHTTP2:      true,
			HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			MaxIdleConnsPerHost:    64,
			IdleConnTimeout:        30 * time.Second,
			MaxResponseHeaderBytes: maxBodyBytes,
		}
	}
	return c, nil
}

// baseURL checks a broker's URL. Its errors do not repeat the URL, which may hold a password.
func baseURL(raw string) (string, error) {
	raw = strings.TrimSpace(raw)
	u, err := url.Parse(raw)
	switch {
	case err == nil && u.User != nil, err != nil && strings.Contains(raw, "@"):
		return "", errors.New("the broker's URL must not hold credentials; give them as its authentication instead")
	case err != nil:
		return "", errors.New("the broker's URL is not valid; write it like https://broker.example.com:8443/prefix")
	case u.Scheme != "http" && u.Scheme != "https":
		return "", errors.New("the broker's URL must start with https:// or http://")
	case u.Hostname() == "":
		return "", errors.New("the broker's URL has no host; write it like https://broker.example.com")
	case strings.ContainsAny(raw, "?#"):
		return "", errors.New("the broker's URL must not have a query or a fragment; remove all from the ? or # on")
	}
	return strings.TrimRight(u.String(), "/"), nil
}

func (c *Client) version() version { return version(c.minor.Load()) }

// APIVersion returns the version in use, such as "2.17".
func (c *Client) APIVersion() string { return c.version().String() }

// CloseIdleConnections closes the connections that no call is using. The client stays usable.
func (c *Client) CloseIdleConnections() {
	if t, ok := c.transport.(interface{ CloseIdleConnections() }); ok {
		t.CloseIdleConnections()
	}
}

// Catalog fetches the catalog, and reads it as [ParseCatalog] does. If the broker refuses a version
// that is not pinned, Catalog tries the others, newest first, and keeps the one that works.
func (c *Client) Catalog(ctx context.Context, req CatalogRequest) (Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	first := c.version()
	catalog, err := c.catalogAt(ctx, first, req.Known)
	if c.pinned {
		return catalog, err
	}
	for v := newestVersion; v >= oldestVersion && KindOf(err) == VersionRefused; v-- {
		if v == first {
			continue
		}
		if catalog, err = c.catalogAt(ctx, v, req.Known); err == nil {
			c.minor.Store(int32(v))
		}
	}
	if e, ok := errors.AsType[*Error](err); ok && e.Kind == VersionRefused {
		e.Description = fmt.Sprintf("every API version from %s to %s was refused: %s", newestVersion, oldestVersion, e.Description)
	}
	return catalog, err
}

func (c *Client) catalogAt(ctx context.Context, v version, known Validators) (Catalog, error) {
	if v < sinceValidators {
		known = Validators{}
	}
	r, err := c.send(ctx, call{method: http.MethodGet, path: "/v2/catalog", version: v, known: known, limit: maxCatalogBytes})
	if err != nil {
		return Catalog{}, err
	}
	got := Validators{ETag: r.header.Get("ETag"), LastModified: r.header.Get("Last-Modified")}
	if r.status == http.StatusNotModified && known != (Validators{}) {
		got = Validators{ETag: cmp.Or(got.ETag, known.ETag), LastModified: cmp.Or(got.LastModified, known.LastModified)}
		return Catalog{Unchanged: true, Validators: got}, nil
	}
	if r.status != http.StatusOK {
		e := r.failure()
		if r.status == http.StatusNotFound {
			e.Description += " (the broker's URL must end just before /v2/catalog)"
		}
		return Catalog{}, e
	}
	catalog, err := readCatalog(r.body, r.limit)
	if err != nil {
		return Catalog{}, r.malformed(fmt.Errorf("the catalog %w", err))
	}
	catalog.Validators = got
	return catalog, nil
}
