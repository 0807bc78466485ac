package faultybroker

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// Kind is a kind of call.
type Kind string

// The kinds of call. Stray is a request for anything that the standard does not define.
const (
	Catalog       Kind = "catalog"
	Provision     Kind = "provision"
	Update        Kind = "update"
	Deprovision   Kind = "deprovision"
	FetchInstance Kind = "fetch instance"
	PollInstance  Kind = "poll instance"
	Bind          Kind = "bind"
	Unbind        Kind = "unbind"
	FetchBinding  Kind = "fetch binding"
	PollBinding   Kind = "poll binding"
	Stray         Kind = "stray"
)

// Call is one request that reached the broker.
type Call struct {
	Kind                  Kind
	Method, Path          string
	InstanceID, BindingID string
	// InstanceName and Namespace come from the context of the instance's provision request.
	InstanceName, Namespace string
	Query                   url.Values
	Header                  http.Header
	Body                    []byte
	// Request is Body, as far as it could be read.
	Request Request
	// Status is zero until the call is answered, and for good if it never is.
	Status int
	// Time is when the call arrived.
	Time time.Time
}

// String describes the call with no secret.
func (c Call) String() string { return fmt.Sprintf("%s %s: %d", c.Method, c.Path, c.Status) }

// Request holds the fields of the standard's request bodies.
type Request struct {
	ServiceID        string          `json:"service_id"`
	PlanID           string          `json:"plan_id"`
	OrganizationGUID string          `json:"organization_guid"`
	SpaceGUID        string          `json:"space_guid"`
	Parameters       json.RawMessage `json:"parameters"`
	Context          json.RawMessage `json:"context"`
	MaintenanceInfo  MaintenanceInfo `json:"maintenance_info"`
	PreviousValues   struct {
		PlanID          string          `json:"plan_id"`
		MaintenanceInfo MaintenanceInfo `json:"maintenance_info"`
	} `json:"previous_values"`
	AppGUID      string `json:"app_guid"`
	BindResource struct {
		AppGUID string `json:"app_guid"`
	} `json:"bind_resource"`
	PredecessorBindingID string `json:"predecessor_binding_id"`
}

// Violation is a call in which the platform broke the protocol.
type Violation struct {
	Call    Call
	Problem string
}

// String names the call and what was wrong with it.
func (v Violation) String() string { return v.Call.Method + " " + v.Call.Path + ": " + v.Problem }

type place struct{ namespace, name string }

type ledger struct {
	calls      []*Call
	callsByID  map[string][]*Call
	counts     map[Kind]int
	violations []Violation
	places     map[string]place // by instance id, for refused provisions too
	deleteSeen map[[2]string]bool

	inFlight, maxInFlight int

	// The slices hold all that was ever created, and the maps by id hold the latest.
	instances       []*instance
	bindings        []*binding
	instanceByID    map[string]*instance
	bindingByID     map[string]*binding
	instanceByPlace map[place][]*instance
}

func newLedger() ledger {
	return ledger{
		callsByID: map[string][]*Call{}, counts: map[Kind]int{}, places: map[string]place{}, deleteSeen: map[[2]string]bool{},
		instanceByID: map[string]*instance{}, bindingByID: map[string]*binding{}, instanceByPlace: map[place][]*instance{},
	}
}

func (l *ledger) record(c *Call) {
	l.calls = append(l.calls, c)
	l.counts[c.Kind]++
	for _, id := range []string{c.InstanceID, c.BindingID} {
		if id != "" {
			l.callsByID[id] = append(l.callsByID[id], c)
		}
	}
	l.inFlight++
	l.maxInFlight = max(l.maxInFlight, l.inFlight)
}

func (l *ledger) violate(r *request, problem string) {
	l.violations = append(l.violations, Violation{*r.Call, problem})
}

// Calls returns the calls of these kinds, or all calls if none is given, in order of arrival.
// As with all that the ledger returns, the maps and slices inside must not be changed.
func (b *Broker) Calls(kinds ...Kind) []Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	return ofKinds(b.calls, kinds)
}

// CallsFor is Calls for one binding, or for one instance and its bindings.
func (b *Broker) CallsFor(id string, kinds ...Kind) []Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	return ofKinds(b.callsByID[id], kinds)
}

func ofKinds(calls []*Call, kinds []Kind) []Call {
	return collect(calls, func(c *Call) (Call, bool) { return *c, len(kinds) == 0 || slices.Contains(kinds, c.Kind) })
}

// Count returns the length of Calls, in constant time.
func (b *Broker) Count(kinds ...Kind) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(kinds) == 0 {
		return len(b.calls)
	}
	for _, k := range kinds {
		n += b.counts[k]
	}
	return n
}

// InFlight returns how many calls are being served now.
func (b *Broker) InFlight() (n int) {
	b.locked(func() { n = b.inFlight })
	return n
}

// MaxInFlight returns the most calls that were ever being served at once.
func (b *Broker) MaxInFlight() (n int) {
	b.locked(func() { n = b.maxInFlight })
	return n
}

// Violations returns the platform's breaches of the protocol, whatever a script answered to them.
func (b *Broker) Violations() (v []Violation) {
	b.locked(func() { v = slices.Clone(b.violations) })
	return v
}

// Instance returns the latest instance with this id, alive or not.
func (b *Broker) Instance(id string) (Instance, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if in := b.instanceByID[id]; in != nil {
		return in.view(), true
	}
	return Instance{}, false
}

// Binding returns the latest binding with this id, alive or not.
func (b *Broker) Binding(id string) (Binding, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bd := b.bindingByID[id]; bd != nil {
		return bd.view(), true
	}
	return Binding{}, false
}

// Instances returns every instance that was ever created, oldest first.
func (b *Broker) Instances() []Instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	return collect(b.instances, func(in *instance) (Instance, bool) { return in.view(), true })
}

// InstancesNamed is Instances for those whose context gave this namespace and instance_name.
func (b *Broker) InstancesNamed(namespace, name string) []Instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	return collect(b.instanceByPlace[place{namespace, name}], func(in *instance) (Instance, bool) { return in.view(), true })
}

// LiveInstances returns the instances that the broker holds, half-made and failed ones included.
func (b *Broker) LiveInstances() []Instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	return collect(b.instances, func(in *instance) (Instance, bool) { return in.view(), in.alive() })
}

// Bindings returns every binding that was ever created, oldest first.
func (b *Broker) Bindings() []Binding {
	b.mu.Lock()
	defer b.mu.Unlock()
	return collect(b.bindings, func(bd *binding) (Binding, bool) { return bd.view(), true })
}

// BindingsOf is Bindings for one instance.
func (b *Broker) BindingsOf(instanceID string) []Binding {
	b.mu.Lock()
	defer b.mu.Unlock()
	in := b.instanceByID[instanceID]
	if in == nil {
		return nil
	}
	return collect(in.bindings, func(bd *binding) (Binding, bool) { return bd.view(), true })
}

// LiveBindings returns the bindings that the broker holds, half-made and failed ones included.
func (b *Broker) LiveBindings() []Binding {
	b.mu.Lock()
	defer b.mu.Unlock()
	return collect(b.bindings, func(bd *binding) (Binding, bool) { return bd.view(), bd.alive() })
}

func collect[In, Out any](all []In, pick func(In) (Out, bool)) []Out {
	var picked []Out
	for _, item := range all {
		if out, ok := pick(item); ok {
			picked = append(picked, out)
		}
	}
	return picked
}
