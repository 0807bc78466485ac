package osb_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/osb"
)

// scripted is a provider that records its last request and gives fixed answers.
type scripted struct {
	request  any
	err      error
	panics   bool
	catalog  osb.Catalog
	result   osb.InstanceResult
	instance osb.Instance
	binding  osb.Binding
	progress osb.Progress
}

func reply[T any](p *scripted, request any, result T) (T, error) {
	if p.panics {
		panic(p.err)
	}
	p.request = request
	return result, p.err
}

func (p *scripted) Catalog(_ context.Context, r osb.CatalogRequest) (osb.Catalog, error) {
	return reply(p, r, p.catalog)
}

func (p *scripted) Provision(_ context.Context, r osb.ProvisionRequest) (osb.InstanceResult, error) {
	return reply(p, r, p.result)
}

func (p *scripted) Update(_ context.Context, r osb.UpdateRequest) (osb.InstanceResult, error) {
	return reply(p, r, p.result)
}

func (p *scripted) Deprovision(_ context.Context, r osb.DeleteRequest) (osb.Result, error) {
	return reply(p, r, p.result.Result)
}

func (p *scripted) Bind(_ context.Context, r osb.BindRequest) (osb.BindResult, error) {
	return reply(p, r, osb.BindResult{Result: p.result.Result, Binding: p.binding})
}

func (p *scripted) Unbind(_ context.Context, r osb.DeleteRequest) (osb.Result, error) {
	return reply(p, unbindRequest(r), p.result.Result)
}

type unbindRequest osb.DeleteRequest

func (p *scripted) LastOperation(_ context.Context, r osb.PollRequest) (osb.Progress, error) {
	return reply(p, r, p.progress)
}

func (p *scripted) FetchInstance(_ context.Context, r osb.Ref) (osb.Instance, error) {
	return reply(p, r, p.instance)
}

func (p *scripted) FetchBinding(_ context.Context, r osb.Ref) (osb.Binding, error) {
	return reply(p, r, p.binding)
}

var quiet = slog.New(slog.DiscardHandler)

func connect(t *testing.T, p osb.Provider, version string) *osb.Client {
	h := http.StripPrefix("/broker", osb.NewHandler(p, osb.HandlerOptions{Token: "token", Logger: quiet}))
	return serve(t, osb.ClientConfig{URL: "/broker", Auth: osb.BearerToken("token\n"), APIVersion: version}, h.ServeHTTP)
}

func roundTrip[Req, Res any](t *testing.T, p *scripted, call func(context.Context, Req) (Res, error), req Req, want Res) {
	t.Helper()
	got, err := call(t.Context(), req)
	equal(t, nil, err)
	equal(t, want, got)
	equal[any](t, req, p.request)
}

func TestRequestsAndResultsSurviveTheRoundTrip(t *testing.T) {
	params, where := json.RawMessage(`{"n":12345678901234567890,"s":"<&>"}`), json.RawMessage(`{"platform":"kubernetes"}`)
	metadata := &osb.InstanceMetadata{Labels: map[string]string{"a": "b"}, Attributes: map[string]string{"c": "d"}}
	for _, id := range []string{"plain", "A/b_C 1%2F?é", ".", "..", "last_operation", "*"} {
		instance := osb.Ref{InstanceID: id, ServiceID: id, PlanID: id}
		binding := osb.Ref{InstanceID: id, BindingID: id, ServiceID: id, PlanID: id}
		p := &scripted{
			result:   osb.InstanceResult{DashboardURL: "https://d.example", Metadata: metadata},
			instance: osb.Instance{ServiceID: "s", PlanID: "p", DashboardURL: "https://d.example", MaintenanceVersion: "1", Parameters: params, Metadata: metadata},
			progress: osb.Progress{State: osb.StateFailed, Description: "d", RetryAfter: time.Second, Damage: osb.Damage{InstanceUnusable: true}},
			binding: osb.Binding{
				Credentials: params, SyslogDrainURL: "s", RouteServiceURL: "r", VolumeMounts: json.RawMessage("[{}]"),
				Endpoints: []osb.Endpoint{{Host: "h", Ports: []string{"1"}, Protocol: "udp"}},
				Metadata:  osb.BindingMetadata{ExpiresAt: time.Unix(2e9, 5e8), RenewBefore: time.Unix(1e9, 0)},
			},
		}
		c := connect(t, p, "")
		roundTrip(t, p, c.LastOperation, osb.PollRequest{Ref: binding, Operation: id}, p.progress)
		roundTrip(t, p, c.LastOperation, osb.PollRequest{Ref: instance}, p.progress)
		roundTrip(t, p, c.FetchInstance, instance, p.instance)
		roundTrip(t, p, c.FetchBinding, binding, p.binding)
		for _, result := range []osb.Result{{}, {Outcome: osb.Existed}, {Outcome: osb.Accepted, Operation: id, RetryAfter: time.Minute}} {
			p.result.Result = result
			async, bound := result.Outcome == osb.Accepted, osb.BindResult{Result: result}
			if !async {
				bound.Binding = p.binding
			}
			roundTrip(t, p, c.Provision, osb.ProvisionRequest{
				Ref: instance, Parameters: params, Context: where, OrganizationGUID: "o", SpaceGUID: "s", MaintenanceVersion: "1", AcceptsIncomplete: async,
			}, p.result)
			roundTrip(t, p, c.Bind, osb.BindRequest{Ref: binding, Parameters: params, Context: where, AppGUID: "a", AcceptsIncomplete: async}, bound)
			roundTrip(t, p, c.Bind, osb.BindRequest{Ref: binding, PredecessorID: "old", AcceptsIncomplete: async}, bound)
			if result.Outcome == osb.Existed {
				continue
			}
			roundTrip(t, p, c.Update, osb.UpdateRequest{
				Ref: instance, Parameters: params, Context: where, MaintenanceVersion: "2", PreviousPlanID: "q", PreviousMaintenanceVersion: "1", AcceptsIncomplete: async,
			}, p.result)
			roundTrip(t, p, c.Deprovision, osb.DeleteRequest{Ref: instance, AcceptsIncomplete: async}, result)
			got, _ := c.Unbind(t.Context(), osb.DeleteRequest{Ref: binding, AcceptsIncomplete: async})
			equal(t, result, got)
			equal[any](t, unbindRequest{Ref: binding, AcceptsIncomplete: async}, p.request)
		}
	}
}

func TestErrorsSurviveTheRoundTrip(t *testing.T) {
	p := &scripted{}
	c := connect(t, p, "")
	for kind := osb.Unknown; kind <= osb.VersionRefused; kind++ {
		for _, code := range []string{"Quota", osb.CodeAsyncRequired, osb.CodeConcurrencyError} {
			sent := osb.Error{Kind: kind, Code: code, Description: "why", RetryAfter: time.Minute, Damage: osb.Damage{UpdateUnrepeatable: true}, Err: errors.New("hunter2")}
			p.err = fmt.Errorf("hunter2: %w", &sent)
			for _, call := range calls {
				_, err := call(t.Context(), c)
				got := failure(t, err, kind, code+": ")
				contains(t, got.Description, "why")
				equal(t, sent.RetryAfter, got.RetryAfter)
				equal(t, sent.Damage, got.Damage)
			}
		}
	}
	p.err = osb.Errorf(osb.Unreachable, "later")
	equal(t, "busy", meaning(calls["provision"](t.Context(), connect(t, p, "2.13"))))
}

func TestAnUnchangedCatalogIsNotSentAgain(t *testing.T) {
	p := &scripted{}
	c := connect(t, p, "")
	fetch := func(c *osb.Client, known osb.Validators) osb.Catalog {
		catalog, err := c.Catalog(t.Context(), osb.CatalogRequest{Known: known})
		equal(t, nil, err)
		return catalog
	}
	first := fetch(c, osb.Validators{})
	equal(t, nil, first.Warnings)
	equal(t, osb.Catalog{Unchanged: true, Validators: first.Validators}, fetch(c, first.Validators))
	equal(t, false, fetch(connect(t, p, "2.15"), first.Validators).Unchanged)

	p.catalog.Services = []osb.Service{{ID: "s", Plans: []osb.Plan{{ID: "p", Free: new(false)}}}}
	equal(t, p.catalog.Services, fetch(c, first.Validators).Services)
	p.catalog.Validators.LastModified = "Mon, 02 Jan 2006 15:00:00 GMT"
	equal(t, true, fetch(c, p.catalog.Validators).Unchanged)
}

// request sends a line such as "GET /v2/catalog" to a handler, and returns the status and body.
func request(h http.Handler, line, body string, header ...string) (string, http.Header) {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequestWithContext(context.Background(), method, target, strings.NewReader(body))
	r.Header.Set("X-Broker-API-Version", "2.17")
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return fmt.Sprintf("%d %s", w.Code, w.Body), w.Header()
}

func anonymous(p osb.Provider) http.Handler {
	return osb.NewHandler(p, osb.HandlerOptions{AllowAnonymous: true, Logger: quiet})
}

func TestHandlerRefusesBadRequestsBeforeTheProvider(t *testing.T) {
	const i, b = " /v2/service_instances/i", " /v2/service_instances/i/service_bindings/b"
	for _, tc := range [][4]string{
		{"PUT" + i, `{"plan_id":"p"}`, "400", "service_id is required"},
		{"PUT" + i, `{"service_id":"s","plan_id":"p"}`, "400", "organization_guid is required"},
		{"PUT" + b, `{"service_id":"s"}`, "400", "plan_id is required"},
		{"PUT" + b, `{"bind_resource":{"app_guid":1}}`, "400", "bind_resource.app_guid must not"},
		{"PUT" + b, `{"parameters":[]}`, "400", "parameters must be a JSON object"},
		{"PUT" + b, `[]`, "400", "must be a JSON object"},
		{"PUT" + b, ``, "400", "not valid JSON"},
		{"PUT" + b, strings.Repeat(" ", 1<<20+1), "413", "1 MiB"},
		{"PUT" + i + "?accepts_incomplete=maybe", `{}`, "400", "accepts_incomplete"},
		{"DELETE" + i + "?service_id=s", ``, "400", "plan_id is required"},
		{"DELETE" + i + "/service_bindings/?service_id=s&plan_id=p", ``, "404", "path"},
		{"POST" + b, ``, "405", "DELETE, GET, PUT"},
		{"PATCH" + i, `{"service_id":"s"}`, "422", "does not update"},
		{"GET" + i, ``, "400", "cannot be fetched"},
		{"GET" + b, ``, "400", "cannot be fetched"},
	} {
		p := &scripted{}
		got, _ := request(anonymous(struct{ osb.Provider }{p}), tc[0], tc[1])
		contains(t, got, tc[2]+" {")
		contains(t, got, tc[3])
		equal(t, nil, p.request)
	}
	for version, want := range map[string]string{"2.0": "200", "2.99": "200", "": "412", "3.0": "412", "2.x": "412"} {
		got, header := request(anonymous(&scripted{}), "GET /v2/catalog", "", "X-Broker-API-Version", version, "X-Broker-API-Request-Identity", "id")
		equal(t, want, got[:3])
		equal(t, "id", header.Get("X-Broker-API-Request-Identity"))
	}
}

func TestHandlerAdmitsOnlyTheConfiguredCallers(t *testing.T) {
	both := osb.HandlerOptions{Username: "u", Password: "p\n", Token: "t", AllowAnonymous: true}
	for _, tc := range []struct {
		opts osb.HandlerOptions
		auth osb.Authenticator
		want string
	}{
		{both, osb.BasicAuth("u", "p"), "done"},
		{both, osb.BearerToken("t"), "done"},
		{both, osb.BasicAuth("u", "x"), "unauthorized"},
		{both, osb.BasicAuth("x", "p"), "unauthorized"},
		{both, osb.BearerToken("p"), "unauthorized"},
		{both, nil, "unauthorized"},
		{osb.HandlerOptions{}, nil, "unauthorized"},
		{osb.HandlerOptions{}, osb.BasicAuth("", ""), "unauthorized"},
		{osb.HandlerOptions{Username: "u"}, osb.BasicAuth("u", ""), "unauthorized"},
		{osb.HandlerOptions{AllowAnonymous: true}, nil, "done"},
	} {
		tc.opts.Logger = quiet
		c := serve(t, osb.ClientConfig{Auth: tc.auth}, osb.NewHandler(&scripted{}, tc.opts).ServeHTTP)
		if got := meaning(calls["catalog"](t.Context(), c)); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestProviderFaultsAreLoggedAndNotSent(t *testing.T) {
	for want, p := range map[string]*scripted{
		"disk full":         {err: errors.New("disk full")},
		"panic: no memory":  {err: errors.New("no memory"), panics: true},
		"nil":               {err: (*osb.Error)(nil)},
		"not a JSON object": {binding: osb.Binding{Credentials: json.RawMessage("[]")}},
		"returned Accepted": {result: osb.InstanceResult{Result: osb.Result{Outcome: osb.Accepted}}},
	} {
		var log strings.Builder
		h := osb.NewHandler(p, osb.HandlerOptions{AllowAnonymous: true, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		got, _ := request(h, "PUT /v2/service_instances/i/service_bindings/b", `{"service_id":"s","plan_id":"p"}`)
		equal(t, "500", got[:3])
		equal(t, false, strings.Contains(got, want))
		contains(t, log.String(), want)
	}
}

func TestHandlerAnswersInTheStandardsForms(t *testing.T) {
	expires := time.Date(2030, 1, 2, 4, 0, 0, 0, time.FixedZone("", 3600))
	for want, p := range map[string]*scripted{
		`201 {}`: {},
		`201 {"metadata":{"expires_at":"2030-01-02T03:00:00.0Z"}}`: {binding: osb.Binding{Metadata: osb.BindingMetadata{ExpiresAt: expires}}},
		`422 {"error":"AsyncRequired"}`:                            {err: &osb.Error{Kind: osb.Refused, Code: osb.CodeAsyncRequired}},
		`422 {"error":"ConcurrencyError"}`:                         {err: &osb.Error{Kind: osb.Busy}},
	} {
		h := http.StripPrefix("/broker/", anonymous(p))
		got, _ := request(h, "PUT /broker/v2/service_instances/i/service_bindings/b", `{"predecessor_binding_id":"old"}`)
		equal(t, want, got)
	}
}
