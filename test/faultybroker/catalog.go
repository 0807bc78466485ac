package faultybroker

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
)

// The names and ids of [DefaultService].
const (
	ServiceName = "db"
	ServiceID   = "db-id"
	SmallPlan   = "small"
	SmallPlanID = "db-small-id"
	LargePlan   = "large"
	LargePlanID = "db-large-id"
)

// Service is a catalog entry. Empty fields are left out, required or not.
type Service struct {
	ID                   string          `json:"id,omitempty"`
	Name                 string          `json:"name,omitempty"`
	Description          string          `json:"description,omitempty"`
	Tags                 []string        `json:"tags,omitempty"`
	Requires             []string        `json:"requires,omitempty"`
	Bindable             bool            `json:"bindable"`
	PlanUpdateable       bool            `json:"plan_updateable,omitempty"`
	InstancesRetrievable bool            `json:"instances_retrievable,omitempty"`
	BindingsRetrievable  bool            `json:"bindings_retrievable,omitempty"`
	AllowContextUpdates  bool            `json:"allow_context_updates,omitempty"`
	Metadata             json.RawMessage `json:"metadata,omitempty"`
	DashboardClient      DashboardClient `json:"dashboard_client,omitzero"`
	Plans                []Plan          `json:"plans"`
}

// DashboardClient is the OAuth client of a service's dashboard.
type DashboardClient struct {
	ID     string `json:"id"`
	Secret string `json:"secret"`
}

// Plan is one plan of a [Service].
type Plan struct {
	ID                     string          `json:"id,omitempty"`
	Name                   string          `json:"name,omitempty"`
	Description            string          `json:"description,omitempty"`
	Free                   *bool           `json:"free,omitempty"`
	Bindable               *bool           `json:"bindable,omitempty"`
	PlanUpdateable         *bool           `json:"plan_updateable,omitempty"`
	BindingRotatable       bool            `json:"binding_rotatable,omitempty"`
	MaximumPollingDuration int             `json:"maximum_polling_duration,omitempty"`
	MaintenanceInfo        MaintenanceInfo `json:"maintenance_info,omitzero"`
	Metadata               json.RawMessage `json:"metadata,omitempty"`
	// Schemas are published, not enforced. See [Schemas].
	Schemas json.RawMessage `json:"schemas,omitempty"`
}

// MaintenanceInfo names the software version of a plan.
type MaintenanceInfo struct {
	Version     string `json:"version"`
	Description string `json:"description,omitempty"`
}

// Schemas builds a plan's schemas from JSON Schema texts. An empty one is left out.
func Schemas(provision, update, bind string) json.RawMessage {
	wrap := func(schema string) string {
		if schema == "" {
			return "{}"
		}
		return `{"parameters":` + schema + `}`
	}
	return fmt.Appendf(nil, `{"service_instance":{"create":%s,"update":%s},"service_binding":{"create":%s}}`,
		wrap(provision), wrap(update), wrap(bind))
}

// NewService returns a service with every ability switched on. Its id is "NAME-id", and each
// plan's is "NAME-PLAN-id".
func NewService(name string, plans ...string) Service {
	s := Service{
		ID: name + "-id", Name: name, Description: "The " + name + " service",
		Bindable: true, PlanUpdateable: true, InstancesRetrievable: true, BindingsRetrievable: true, AllowContextUpdates: true,
	}
	for _, p := range plans {
		s.Plans = append(s.Plans, Plan{ID: name + "-" + p + "-id", Name: p, Description: "The " + p + " plan", BindingRotatable: true})
	}
	return s
}

// DefaultService returns what a new broker offers: "db", with the plans "small" and "large".
func DefaultService() Service { return NewService(ServiceName, SmallPlan, LargePlan) }

// SetCatalog replaces the catalog. It panics if a raw field is not JSON.
func (b *Broker) SetCatalog(services ...Service) {
	b.SetRawCatalog(encode(object{"services": append([]Service{}, services...)}))
}

// SetRawCatalog serves exactly these bytes, and offers whatever plans can be read from them.
// Instances of a plan that has left can still be bound, updated and deleted.
func (b *Broker) SetRawCatalog(body []byte) {
	b.locked(func() { b.catalog.set(bytes.Clone(body)) })
}

type planKey struct{ service, plan string }

// offer is a plan with its service's defaults applied.
type offer struct {
	listed                                    bool
	bindable, updateable, rotatable           bool
	instancesRetrievable, bindingsRetrievable bool
	maintenance                               string
}

type catalog struct {
	body   []byte
	etag   string
	offers map[planKey]*offer // every plan that was ever listed
}

func (c *catalog) set(body []byte) {
	sum := sha256.Sum256(body)
	c.body, c.etag = body, fmt.Sprintf(`"%x"`, sum[:8])
	if c.offers == nil {
		c.offers = map[planKey]*offer{}
	}
	for _, o := range c.offers {
		o.listed = false
	}
	var parsed struct{ Services []Service }
	_ = json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &parsed) // it may be broken on purpose
	for _, s := range parsed.Services {
		for _, p := range s.Plans {
			c.offers[planKey{s.ID, p.ID}] = &offer{
				listed:   true,
				bindable: inherit(p.Bindable, s.Bindable), updateable: inherit(p.PlanUpdateable, s.PlanUpdateable),
				rotatable: p.BindingRotatable, maintenance: p.MaintenanceInfo.Version,
				instancesRetrievable: s.InstancesRetrievable, bindingsRetrievable: s.BindingsRetrievable,
			}
		}
	}
}

func (c *catalog) offer(service, plan string) offer {
	if o := c.offers[planKey{service, plan}]; o != nil {
		return *o
	}
	return offer{}
}

func (c *catalog) serve(r *request) reply {
	header := http.Header{"Etag": {c.etag}}
	if r.Header.Get("If-None-Match") == c.etag {
		return reply{status: http.StatusNotModified, header: header}
	}
	return reply{status: http.StatusOK, header: header, body: c.body}
}

func inherit(own *bool, inherited bool) bool {
	if own != nil {
		return *own
	}
	return inherited
}
