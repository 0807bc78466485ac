package check

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/google/uuid"

	"github.com/chandler-catalog/chandler/osb"
)

func (c *checker) fetchCatalog(ctx context.Context, name string) (offered osb.Catalog, r reply) {
	r = c.call(name, osb.Ref{}, func() (_ osb.Result, err error) {
		offered, err = c.client.Catalog(ctx, osb.CatalogRequest{})
		return osb.Result{}, err
	})
	return offered, r
}

// probe asks for the catalog with altered headers.
func (c *checker) probe(ctx context.Context, name string, edit func(http.Header)) reply {
	c.recorder.edit = edit
	defer func() { c.recorder.edit = nil }()
	_, r := c.fetchCatalog(ctx, name)
	return r
}

// negotiate finds an API version that the broker accepts, and returns the catalog.
func (c *checker) negotiate(ctx context.Context) (osb.Catalog, error) {
	newest := c.client.APIVersion()
	offered, r := c.fetchCatalog(ctx, "GET /v2/catalog")
	switch {
	case r.is(osb.Unauthorized):
		return offered, fmt.Errorf("%s; set CHANDLER_BROKER_USERNAME and CHANDLER_BROKER_PASSWORD, or CHANDLER_BROKER_TOKEN, to the broker's login", r)
	case r.status == 0, r.is(osb.VersionRefused):
		return offered, fmt.Errorf("%s", r)
	case !c.expect(catalogReply, r.err == nil, "%s", r):
		return offered, fmt.Errorf("there is no catalog to go on with; check the URL, and try --api-version if the broker is older than %s", newest)
	}
	c.report.APIVersion = c.client.APIVersion()
	if c.opts.APIVersion == "" {
		c.expect(versionNewer, c.report.APIVersion == newest, "%s was refused with 412, and %s was accepted", newest, c.report.APIVersion)
	}
	// With the version pinned, the client makes exactly one request for each probe.
	if err := c.connect(c.report.APIVersion); err != nil {
		return offered, err
	}
	if c.supports("2.15") {
		c.expect(requestIdentity, r.header.Get("X-Broker-API-Request-Identity") != "", "the reply to GET /v2/catalog has no such header")
	}
	if u, err := url.Parse(strings.TrimSpace(c.opts.URL)); err == nil && !loopback(u.Hostname()) {
		c.expect(usesTLS, u.Scheme == "https", "the URL starts with http://")
	}
	r = c.probe(ctx, "a request with no version", func(h http.Header) { h.Del("X-Broker-API-Version") })
	c.expectStatus(versionMissing, r, http.StatusOK, http.StatusBadRequest, http.StatusPreconditionFailed)
	return offered, nil
}

func loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func (c *checker) checkLogin(ctx context.Context) {
	if c.opts.Login == (Login{}) {
		if c.opts.TLS == nil || len(c.opts.TLS.Certificates) == 0 {
			c.expect(authRequired.asWarning(), false, "the catalog was served with no login")
		}
		return
	}
	wrong := http.Request{Header: http.Header{"Authorization": {"Bearer " + rand.Text()}}}
	if c.opts.Login.Token == "" {
		wrong.SetBasicAuth(c.opts.Login.Username, rand.Text())
	}
	for _, r := range []reply{
		c.probe(ctx, "a request with no login", func(h http.Header) { h.Del("Authorization") }),
		c.probe(ctx, "a request with a wrong login", func(h http.Header) { h["Authorization"] = wrong.Header["Authorization"] }),
	} {
		if c.expect(authRequired, r.status/100 != 2, "%s", r) {
			c.expectStatus(authStatus, r, http.StatusUnauthorized)
		}
	}
}

// checkUnknownInstance asks about an id that nobody has used.
func (c *checker) checkUnknownInstance(ctx context.Context, offered osb.Catalog) {
	if len(offered.Services) == 0 || len(offered.Services[0].Plans) == 0 {
		c.skip("polls and fetches, since the catalog starts with no plan to name in them")
		return
	}
	service := offered.Services[0]
	ref := osb.Ref{InstanceID: uuid.NewString(), ServiceID: service.ID, PlanID: service.Plans[0].ID}
	// Only a broker that remembers every deletion can tell an unknown id from a deleted one.
	_, r := c.poll(ctx, "a poll of an unknown instance", ref, "")
	c.expectStatus(pollUnknown.asWarningIf(r.status == http.StatusBadRequest), r, http.StatusNotFound, http.StatusGone)
	if service.InstancesRetrievable && c.supports("2.14") {
		c.checkMissing(ctx, "a fetch of an unknown instance", ref)
	}
}

func (c *checker) checkMissing(ctx context.Context, name string, ref osb.Ref) {
	r := c.fetch(ctx, name, ref)
	c.expectStatus(fetchUnknown.asWarningIf(r.is(osb.Gone)), r, http.StatusNotFound)
}

func (c *checker) fetch(ctx context.Context, name string, ref osb.Ref) reply {
	return c.call(name, ref, func() (_ osb.Result, err error) {
		if ref.BindingID == "" {
			_, err = c.client.FetchInstance(ctx, ref)
		} else {
			_, err = c.client.FetchBinding(ctx, ref)
		}
		return osb.Result{}, err
	})
}

func (c *checker) poll(ctx context.Context, name string, ref osb.Ref, operation string) (osb.State, reply) {
	var progress osb.Progress
	r := c.call(name, ref, func() (_ osb.Result, err error) {
		progress, err = c.client.LastOperation(ctx, osb.PollRequest{Ref: ref, Operation: operation})
		return osb.Result{RetryAfter: progress.RetryAfter}, err
	})
	if r.err == nil {
		r.detail = fmt.Sprintf("the state is %q", progress.State)
		if progress.Description != "" && ref.BindingID != "" {
			r.detail += " " + withheld
		} else if progress.Description != "" {
			r.detail += " (" + c.sanitize(progress.Description) + ")"
		}
	}
	return progress.State, r
}
