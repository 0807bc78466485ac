package osb_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/chandler-catalog/chandler/osb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	instanceRef = osb.Ref{InstanceID: "i", ServiceID: "s", PlanID: "p"}
	bindingRef  = osb.Ref{InstanceID: "i", BindingID: "b", ServiceID: "s", PlanID: "p"}
	provision   = osb.ProvisionRequest{Ref: instanceRef, OrganizationGUID: "o", SpaceGUID: "n", AcceptsIncomplete: true}
)

// calls makes each call with a valid request. Those that only read have the outcome Done.
var calls = map[string]func(context.Context, *osb.Client) (osb.Outcome, error){
	"provision": func(ctx context.Context, c *osb.Client) (osb.Outcome, error) {
		res, err := c.Provision(ctx, provision)
		return res.Outcome, err
	},
	"bind": func(ctx context.Context, c *osb.Client) (osb.Outcome, error) {
		res, err := c.Bind(ctx, osb.BindRequest{Ref: bindingRef, AcceptsIncomplete: true})
		return res.Outcome, err
	},
	"update": func(ctx context.Context, c *osb.Client) (osb.Outcome, error) {
		res, err := c.Update(ctx, osb.UpdateRequest{Ref: instanceRef, AcceptsIncomplete: true})
		return res.Outcome, err
	},
	"deprovision": func(ctx context.Context, c *osb.Client) (osb.Outcome, error) {
		res, err := c.Deprovision(ctx, osb.DeleteRequest{Ref: instanceRef, AcceptsIncomplete: true})
		return res.Outcome, err
	},
	"unbind": func(ctx context.Context, c *osb.Client) (osb.Outcome, error) {
		res, err := c.Unbind(ctx, osb.DeleteRequest{Ref: bindingRef, AcceptsIncomplete: true})
		return res.Outcome, err
	},
	"poll": func(ctx context.Context, c *osb.Client) (osb.Outcome, error) {
		_, err := c.LastOperation(ctx, osb.PollRequest{Ref: instanceRef})
		return osb.Done, err
	},
	"fetch instance": func(ctx context.Context, c *osb.Client) (osb.Outcome, error) {
		_, err := c.FetchInstance(ctx, instanceRef)
		return osb.Done, err
	},
	"fetch binding": func(ctx context.Context, c *osb.Client) (osb.Outcome, error) {
		_, err := c.FetchBinding(ctx, bindingRef)
		return osb.Done, err
	},
	"catalog": func(ctx context.Context, c *osb.Client) (osb.Outcome, error) {
		_, err := c.Catalog(ctx, osb.CatalogRequest{})
		return osb.Done, err
	},
}

func meaning(outcome osb.Outcome, err error) string {
	if err != nil {
		return osb.KindOf(err).String()
	}
	return [...]string{"done", "existed", "accepted"}[outcome]
}

func newClient(t *testing.T, cfg osb.ClientConfig) *osb.Client {
	t.Helper()
	c, err := osb.NewClient(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.CloseIdleConnections)
	return c
}

// serve starts a server and returns its client. The configuration's URL is a path on that server.
func serve(t *testing.T, cfg osb.ClientConfig, h http.HandlerFunc) *osb.Client {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	cfg.URL = server.URL + cfg.URL
	return newClient(t, cfg)
}

// answer replies with a status, a body, and pairs of header names and values.
func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func contains(t *testing.T, s, part string) {
	t.Helper()
	if !strings.Contains(s, part) {
		t.Errorf("%q does not contain %q", s, part)
	}
}

// failure checks an error's kind and text, and that it lacks the word that tests use for secrets.
func failure(t *testing.T, err error, kind osb.Kind, part string) osb.Error {
	t.Helper()
	e, ok := errors.AsType[*osb.Error](err)
	if !ok || e.Kind != kind {
		t.Fatalf("got %v (%s), want an error of kind %s", err, osb.KindOf(err), kind)
	}
	contains(t, e.Error(), part)
	if strings.Contains(e.Error(), "hunter2") {
		t.Errorf("%q holds a secret", e)
	}
	return *e
}
