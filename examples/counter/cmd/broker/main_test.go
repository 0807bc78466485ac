package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/chandler-catalog/chandler/internal/check"
	"github.com/chandler-catalog/chandler/osb"
)

func serve(t *testing.T) *httptest.Server {
	t.Setenv("CHANDLER_BROKER_USERNAME", "me")
	t.Setenv("CHANDLER_BROKER_PASSWORD", "a-test-password")
	server := httptest.NewServer(routes(""))
	t.Cleanup(server.Close)
	return server
}

func TestTheBrokerPassesTheCheck(t *testing.T) {
	report, err := check.Run(t.Context(), check.Options{
		URL: serve(t).URL, Login: check.Login{Username: "me", Password: "a-test-password"}, Lifecycle: &check.Lifecycle{Plan: "basic"},
	})
	if err != nil || len(report.Findings)+len(report.Left) > 0 || report.Stopped != "" {
		t.Errorf("got %+v, %v", report, err)
	}
	for _, id := range []string{"catalog-draft", "bind-invalid"} {
		if !slices.Contains(report.Passed, id) {
			t.Errorf("%s was not tried", id)
		}
	}
}

func TestCredentialsWorkUntilTheyAreRevoked(t *testing.T) {
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, server := t.Context(), serve(t)
	client, err := osb.NewClient(osb.ClientConfig{URL: server.URL, Auth: osb.BasicAuth("me", "a-test-password")})
	must(client, err)
	catalog, err := client.Catalog(ctx, osb.CatalogRequest{})
	must(catalog, err)
	instance := osb.Ref{InstanceID: "tickets", ServiceID: catalog.Services[0].ID, PlanID: catalog.Services[0].Plans[0].ID}
	order := osb.ProvisionRequest{Ref: instance, OrganizationGUID: "o", SpaceGUID: "s", Parameters: json.RawMessage(`{"start":100}`)}
	must(client.Provision(ctx, order))
	for parameters, want := range map[string]osb.Kind{`{"start":1}`: osb.Conflict, `{"start":"one"}`: osb.Refused} {
		order.Parameters = json.RawMessage(parameters)
		if _, err := client.Provision(ctx, order); osb.KindOf(err) != want {
			t.Errorf("%s: got %v, want %s", parameters, err, want)
		}
	}

	binding, uris := instance, map[string]string{}
	for _, binding.BindingID = range []string{"a", "b"} {
		bound, err := client.Bind(ctx, osb.BindRequest{Ref: binding})
		must(bound, err)
		var credentials struct{ URI string }
		must(nil, json.Unmarshal(bound.Credentials, &credentials))
		uris[binding.BindingID] = credentials.URI
	}
	wantNext := func(id, want string) {
		t.Helper()
		reply := httptest.NewRecorder()
		server.Config.Handler.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodPost, uris[id], nil))
		if got := reply.Body.String(); got != want+"\n" {
			t.Errorf("binding %s: got %q, want %q", id, got, want)
		}
	}
	wantNext("b", "100")
	must(client.Unbind(ctx, osb.DeleteRequest{Ref: binding}))
	wantNext("b", "404 page not found")
	wantNext("a", "101")
	must(client.Deprovision(ctx, osb.DeleteRequest{Ref: instance}))
	wantNext("a", "404 page not found")
}
