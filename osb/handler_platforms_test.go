package osb_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/osb"
)

const (
	instancePath = " /v2/service_instances/i"
	bindingPath  = instancePath + "/service_bindings/b"
	validBody    = `{"service_id":"s","plan_id":"p","organization_guid":"o","space_guid":"n"}`
)

// everyField returns a provider that sets every field of every reply.
func everyField() *scripted {
	raw, damage := json.RawMessage(`{}`), osb.Damage{InstanceUnusable: true, UpdateUnrepeatable: true}
	metadata := &osb.InstanceMetadata{Labels: map[string]string{"k": "v"}, Attributes: map[string]string{"k": "v"}}
	return &scripted{
		catalog: osb.Catalog{Services: []osb.Service{{
			ID: "s", Tags: []string{"t"}, Requires: []string{"volume_mount"}, Metadata: raw,
			Bindable: true, PlanUpdateable: true, InstancesRetrievable: true, BindingsRetrievable: true, AllowContextUpdates: true,
			Plans: []osb.Plan{{
				ID: "p", Free: new(true), Bindable: new(true), PlanUpdateable: new(true), BindingRotatable: true, Metadata: raw,
				MaximumPollingDuration: 1, MaintenanceInfo: &osb.MaintenanceInfo{Version: "1.0.0"},
				Schemas: osb.Schemas{Binding: osb.BindingSchemas{Create: osb.Schema{Parameters: raw}}},
			}},
		}}},
		result:   osb.InstanceResult{DashboardURL: "https://d.example", Metadata: metadata},
		instance: osb.Instance{ServiceID: "s", PlanID: "p", DashboardURL: "https://d.example", MaintenanceVersion: "1.0.0", Parameters: raw, Metadata: metadata},
		progress: osb.Progress{State: osb.StateFailed, Description: "d", Damage: damage},
		binding: osb.Binding{
			Credentials: raw, SyslogDrainURL: "s", RouteServiceURL: "r", VolumeMounts: json.RawMessage("[]"),
			Endpoints: []osb.Endpoint{{Host: "h", Ports: []string{"1"}}},
			Metadata:  osb.BindingMetadata{ExpiresAt: time.Unix(2e9, 0), RenewBefore: time.Unix(1e9, 0)},
		},
	}
}

// fieldsOf lists the paths in a JSON value, such as "services.plans.id", down to a depth of three.
func fieldsOf(prefix string, value json.RawMessage) (paths []string) {
	var list []json.RawMessage
	if json.Unmarshal(value, &list) == nil && len(list) > 0 {
		value = list[0]
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) != nil || strings.Count(prefix, ".") == 3 {
		return nil
	}
	for key, inner := range object {
		paths = append(append(paths, prefix+key), fieldsOf(prefix+key+".", inner)...)
	}
	slices.Sort(paths)
	return paths
}

func TestRepliesHaveExactlyTheFieldsOfTheCallersVersion(t *testing.T) {
	// Each reply's fields, by the minor version whose text first has them.
	type since map[int]string
	binding := since{
		11: "credentials syslog_drain_url route_service_url volume_mounts",
		15: "endpoints endpoints.host endpoints.ports", 16: "metadata metadata.expires_at", 17: "metadata.renew_before",
	}
	const labels, attributes = "metadata metadata.labels metadata.labels.k", "metadata.attributes metadata.attributes.k"
	failing := &scripted{err: &osb.Error{Kind: osb.Failed, Description: "d", Damage: everyField().progress.Damage}}
	p := everyField()
	for _, tc := range []struct {
		provider *scripted
		line     string
		fields   since
	}{
		{p, "GET /v2/catalog", since{
			11: `services services.id services.name services.description services.tags services.requires services.metadata
				services.bindable services.plan_updateable services.plans services.plans.id services.plans.name
				services.plans.description services.plans.free services.plans.bindable services.plans.metadata`,
			13: "services.plans.schemas",
			14: "services.instances_retrievable services.bindings_retrievable",
			15: "services.allow_context_updates services.plans.plan_updateable services.plans.maximum_polling_duration services.plans.maintenance_info",
			17: "services.plans.binding_rotatable",
		}},
		{p, "PUT" + instancePath, since{11: "dashboard_url", 16: labels, 17: attributes}},
		{p, "PATCH" + instancePath, since{14: "dashboard_url", 16: labels, 17: attributes}},
		{p, "GET" + instancePath, since{
			11: "service_id plan_id dashboard_url parameters", // Whoever fetches knows these, whatever version it names.
			17: "maintenance_info maintenance_info.version " + labels + " " + attributes,
		}},
		{p, "PUT" + bindingPath, binding},
		{p, "GET" + bindingPath, binding},
		{p, "GET" + instancePath + "/last_operation", since{11: "state description", 16: "instance_usable update_repeatable"}},
		{failing, "PATCH" + instancePath, since{11: "description", 16: "instance_usable update_repeatable"}},
	} {
		t.Run(tc.line, func(t *testing.T) {
			// The oldest comes first, so a handler that changed the provider's own values would fail the later ones.
			var want []string
			for minor := 11; minor <= 18; minor++ {
				want = append(want, strings.Fields(tc.fields[minor])...)
				slices.Sort(want)
				got, _ := request(anonymous(tc.provider), tc.line, validBody, "X-Broker-API-Version", fmt.Sprint("2.", minor))
				if fields := fieldsOf("", json.RawMessage(got[4:])); !slices.Equal(want, fields) {
					t.Errorf("2.%d: got %q, want %q", minor, fields, want)
				}
			}
		})
	}
}

func TestACatalogCachedUnderAnOlderVersionIsNotCurrentForANewerOne(t *testing.T) {
	p := everyField()
	p.catalog.Validators = osb.Validators{ETag: `"the provider's"`, LastModified: "Mon, 02 Jan 2006 15:00:00 GMT"}
	fetch := func(version string, known osb.Validators) osb.Catalog {
		otherPlatform := serve(t, osb.ClientConfig{APIVersion: version}, func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("User-Agent")
			anonymous(p).ServeHTTP(w, r)
		})
		catalog, err := otherPlatform.Catalog(t.Context(), osb.CatalogRequest{Known: known})
		equal(t, nil, err)
		return catalog
	}
	old := fetch("2.16", osb.Validators{})
	equal(t, true, fetch("2.16", old.Validators).Unchanged)
	equal(t, p.catalog.Services, fetch("2.17", old.Validators).Services)
	equal(t, old.Services, fetch("2.16", p.catalog.Validators).Services)
}

// failingReads is a provider that can bind while its catalog or its fetch fails.
type failingReads struct {
	*scripted
	catalogErr, fetchErr error
}

func (p failingReads) Catalog(context.Context, osb.CatalogRequest) (osb.Catalog, error) {
	return p.catalog, p.catalogErr
}

func (p failingReads) FetchInstance(context.Context, osb.Ref) (osb.Instance, error) {
	return p.instance, p.fetchErr
}

func TestABindNeedsIDsThatTheCatalogOrTheInstanceHas(t *testing.T) {
	down := errors.New("down")
	for name, tc := range map[string]struct {
		service, plan, predecessor string
		// has is the instance's plan.
		has     string
		wrap    func(*scripted) osb.Provider
		refusal string
	}{
		"an offered plan":                  {service: "s", plan: "p", has: "p"},
		"the plan before an update":        {service: "s", plan: "p", has: "another"},
		"a plan that has left the catalog": {service: "s", plan: "retired", has: "retired"},
		"a service that has left it too":   {service: "renamed", plan: "retired", has: "retired"},
		"a rotation that names no plan":    {predecessor: "old", has: "p"},

		"an unknown plan":               {service: "s", plan: "x", has: "p", refusal: `no plan \"x\" of service \"s\", and the instance has the plan \"p\"`},
		"an unknown service":            {service: "x", plan: "p", has: "p", refusal: `belongs to the service \"s\", not to \"x\"`},
		"both unknown":                  {service: "x", plan: "y", has: "retired", refusal: "no plan"},
		"a rotation of an unknown plan": {service: "s", plan: "x", predecessor: "old", has: "p", refusal: "no plan"},

		"a fetch that names no plan": {service: "s", plan: "retired"},
		"a provider with no fetch":   {service: "s", plan: "retired", has: "p", wrap: func(p *scripted) osb.Provider { return struct{ osb.Provider }{p} }},
		"a fetch that fails":         {service: "s", plan: "retired", has: "p", wrap: func(p *scripted) osb.Provider { return failingReads{p, nil, down} }},
		"an empty catalog":           {service: "s", plan: "x", has: "p", wrap: func(p *scripted) osb.Provider { p.catalog = osb.Catalog{}; return p }},
		"a catalog that fails":       {service: "s", plan: "retired", has: "p", wrap: func(p *scripted) osb.Provider { return failingReads{p, down, nil} }},
	} {
		t.Run(name, func(t *testing.T) {
			p := everyField()
			p.instance.PlanID = tc.has
			var provider osb.Provider = p
			if tc.wrap != nil {
				provider = tc.wrap(p)
			}
			body := fmt.Sprintf(`{"service_id":%q,"plan_id":%q,"predecessor_binding_id":%q}`, tc.service, tc.plan, tc.predecessor)
			got, _ := request(anonymous(provider), "PUT"+bindingPath, body)
			_, bound := p.request.(osb.BindRequest)
			equal(t, tc.refusal == "", bound)
			if tc.refusal == "" {
				equal(t, "201", got[:3])
			} else {
				equal(t, "400", got[:3])
				contains(t, got, tc.refusal)
			}
		})
	}
}

func TestADeletionIsNotRefusedForItsIDs(t *testing.T) {
	for _, path := range []string{bindingPath, instancePath} {
		got, _ := request(anonymous(everyField()), "DELETE"+path+"?service_id=x&plan_id=y", "")
		equal(t, "200 {}", got)
	}
}

func TestAGarbledCreateIsAMalformed200WhichPlatformsDoNotMitigate(t *testing.T) {
	h := anonymous(&scripted{err: osb.Errorf(osb.Garbled, "why")})
	for _, path := range []string{instancePath, bindingPath} {
		got, _ := request(h, "PUT"+path, validBody)
		equal(t, `200 [{"description":"why"}]`, got)
	}
}

func TestAGarbledDeletionOrUpdateIsNeverA200(t *testing.T) {
	h := anonymous(&scripted{err: osb.Errorf(osb.Garbled, "why")})
	for _, line := range []string{"DELETE" + instancePath, "DELETE" + bindingPath, "PATCH" + instancePath} {
		got, header := request(h, line+"?service_id=s&plan_id=p", validBody)
		equal(t, `300 {"description":"why"}`, got)
		equal(t, "", header.Get("Location"))
	}
}

func TestAnArrayInReplyToACreateIsGarbledWhateverItHolds(t *testing.T) {
	for _, body := range []string{`[]`, `[1]`, `[{}]`, `[{"credentials":{"password":"hunter2"}}]`} {
		_, err := calls["bind"](t.Context(), serve(t, osb.ClientConfig{}, answer(http.StatusOK, body)))
		failure(t, err, osb.Garbled, "where a JSON object is expected")
	}
}

func TestTheRouteOfABindReachesTheProvider(t *testing.T) {
	p := everyField()
	want := osb.BindRequest{Ref: bindingRef, Route: "shop.example.com/cart"}
	request(anonymous(p), "PUT"+bindingPath, `{"service_id":"s","plan_id":"p","bind_resource":{"route":"shop.example.com/cart"}}`)
	equal[any](t, want, p.request)

	p.request = nil
	roundTrip(t, p, connect(t, p, "").Bind, want, osb.BindResult{Binding: p.binding})
}
