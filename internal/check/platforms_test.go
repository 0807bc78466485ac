package check_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chandler-catalog/chandler/internal/check"
	"github.com/chandler-catalog/chandler/osb"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
)

func TestDraftsThatCloudFoundryReadsGetNoWarning(t *testing.T) {
	r := newRig(t)
	service := fb.DefaultService()
	service.Plans[0].Schemas = fb.Schemas(
		`{"$schema":"http://json-schema.org/draft-04/schema#"}`,
		`{"$schema":"http://json-schema.org/draft-04/schema"}`,
		`{"$schema":"http://json-schema.org/draft-06/schema#","properties":{"a":{"const":1}}}`)
	r.SetCatalog(service)
	r.opts.Lifecycle = nil
	report := r.run(t.Context())
	wantFindings(t, report)
	wantPassed(t, report, "catalog-draft")
}

func TestEndpointsThatServiceCatalogWouldBeSentAreFlagged(t *testing.T) {
	for _, version := range []string{"", "2.14"} {
		for _, retrievable := range []bool{true, false} {
			t.Run(fmt.Sprint(version, " retrievable ", retrievable), func(t *testing.T) {
				r := newRig(t)
				service := fb.DefaultService()
				service.BindingsRetrievable, r.opts.APIVersion = retrievable, version
				r.SetCatalog(service)
				r.OnBind(func(b *fb.Binding) {
					b.Extra = map[string]json.RawMessage{"endpoints": json.RawMessage(`[{"host":"db","ports":["5432"]}]`)}
				})
				report := r.run(t.Context())
				if wantFinished(t, report); retrievable || version != "" {
					wantFindings(t, report, "warning bind-endpoints")
				} else if slices.Contains(report.Passed, "bind-endpoints") || !strings.Contains(fmt.Sprint(report.Skipped), "--api-version 2.14") {
					t.Errorf("want the rule skipped, with the way to try it; got %+v", report)
				}
			})
		}
	}
}

// proxy runs the check against a provider that wraps the faulty broker.
func (r *rig) proxy(wrap func(osb.Provider) osb.Provider) check.Report {
	r.t.Helper()
	client, err := osb.NewClient(osb.ClientConfig{URL: r.URL(), Auth: osb.BasicAuth(fb.Username, fb.Password)})
	if err != nil {
		r.t.Fatal(err)
	}
	defer client.CloseIdleConnections()
	server := httptest.NewServer(osb.NewHandler(wrap(client), osb.HandlerOptions{Username: fb.Username, Password: fb.Password}))
	defer server.Close()
	r.opts.URL, r.opts.Lifecycle.SecondPlan = server.URL, ""
	return r.run(r.t.Context())
}

// plainService is a service that needs none of a provider's optional interfaces.
func plainService() fb.Service {
	service := fb.DefaultService()
	service.InstancesRetrievable, service.BindingsRetrievable, service.Plans[0].BindingRotatable = false, false, false
	return service
}

// careless binds whatever ids it is given, and fails an unbind with other ids than the instance's.
type careless struct {
	osb.Provider
	service fb.Service
	failure osb.Kind
}

func (p careless) Unbind(ctx context.Context, req osb.DeleteRequest) (osb.Result, error) {
	if req.ServiceID != p.service.ID || req.PlanID != fb.SmallPlanID {
		return osb.Result{}, osb.Errorf(p.failure, "no binding has these ids")
	}
	return p.Provider.Unbind(ctx, req)
}

func (p careless) Bind(ctx context.Context, req osb.BindRequest) (osb.BindResult, error) {
	req.ServiceID, req.PlanID = p.service.ID, fb.SmallPlanID
	return p.Provider.Bind(ctx, req)
}

func TestBindsWithUnknownIDsAreFlaggedAndUnbound(t *testing.T) {
	for _, failure := range []osb.Kind{osb.Refused, osb.Gone} {
		t.Run(failure.String(), func(t *testing.T) {
			r := newRig(t)
			r.SetCatalog(plainService())
			report := r.proxy(func(p osb.Provider) osb.Provider { return careless{p, plainService(), failure} })
			wantFinished(t, report)
			wantFindings(t, report, "warning bind-invalid")
			if len(report.Findings) != 2 || len(r.Bindings()) != 3 || len(r.Violations()) > 0 {
				t.Errorf("want a finding for the service and one for the plan; got %+v after %v", report.Findings, r.Calls())
			}
		})
	}
}

// routes records the route of each bind.
type routes struct {
	osb.Provider
	seen *sync.Map
}

func (p routes) Bind(ctx context.Context, req osb.BindRequest) (osb.BindResult, error) {
	p.seen.Store(req.Route, true)
	return p.Provider.Bind(ctx, req)
}

func TestOnlyARouteServiceIsBoundWithARoute(t *testing.T) {
	for want, requires := range map[string][]string{"chandler-check.invalid": {"route_forwarding"}, "": nil} {
		t.Run(fmt.Sprint(requires), func(t *testing.T) {
			r := newRig(t)
			service := plainService()
			service.Requires = requires
			r.SetCatalog(service)
			var seen sync.Map
			wantFinished(t, r.proxy(func(p osb.Provider) osb.Provider { return routes{p, &seen} }))
			if _, ok := seen.Load(want); !ok {
				t.Errorf("no bind had the route %q", want)
			}
		})
	}
}
