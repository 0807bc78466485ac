package faultybroker

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"time"
)

const (
	// PasswordPrefix starts every binding's password, so that a test can search for leaks.
	PasswordPrefix = "faulty-binding-password-"
	// DeadPassword belongs to no binding. See [RepeatBindGivesDeadPassword].
	DeadPassword = PasswordPrefix + "that-does-not-work"
)

// Binding is the ledger's entry for a service binding.
type Binding struct {
	ID, InstanceID string
	// PredecessorID is the binding that this one was rotated from, and whose parameters it took.
	PredecessorID       string
	Parameters, Context json.RawMessage
	// Password is unique, and is the one in the default Credentials.
	Password string
	// Credentials has host, port, username, password and uri by default. Nil leaves it out of replies.
	Credentials            json.RawMessage
	Endpoints              []Endpoint
	ExpiresAt, RenewBefore time.Time
	// Extra holds more fields for the reply, such as volume_mounts, and wins over the others.
	Extra map[string]json.RawMessage
	// State and Alive are the broker's to set.
	State State
	Alive bool
}

// Endpoint is an address that a binding uses.
type Endpoint struct {
	Host     string   `json:"host"`
	Ports    []string `json:"ports"`
	Protocol string   `json:"protocol,omitempty"`
}

type binding struct {
	Binding
	resource
}

func (bd *binding) view() Binding {
	v := bd.Binding
	v.State, v.Alive = bd.state(), bd.alive()
	return v
}

func (bd *binding) body() object {
	body, metadata := object{}, object{}
	if bd.Credentials != nil {
		body["credentials"] = bd.Credentials
	}
	if bd.Endpoints != nil {
		body["endpoints"] = bd.Endpoints
	}
	for key, t := range map[string]time.Time{"expires_at": bd.ExpiresAt, "renew_before": bd.RenewBefore} {
		if !t.IsZero() {
			metadata[key] = t.UTC().Format("2006-01-02T15:04:05.0Z")
			body["metadata"] = metadata
		}
	}
	for key, value := range bd.Extra {
		body[key] = value
	}
	return body
}

// SeedBinding adds a ready binding that no call created, and says whether its instance is alive.
// Without Credentials it gets the default ones.
func (b *Broker) SeedBinding(seed Binding) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	in := b.liveInstance(seed.InstanceID)
	if in == nil {
		return false
	}
	if seed.Credentials == nil {
		if seed.Password == "" {
			seed.Password = PasswordPrefix + rand.Text()
		}
		seed.Credentials = b.credentials(seed.Password)
	}
	origin := Request{ServiceID: in.ServiceID, PlanID: in.PlanID, Parameters: seed.Parameters}
	b.addBinding(in, &binding{seed, resource{settled: Ready, origin: origin}})
	return true
}

// ChangeBinding edits a live binding behind the platform's back, and says whether there is one.
// The edit runs with the broker locked and must not call it.
func (b *Broker) ChangeBinding(id string, edit func(*Binding)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	bd := b.bindingByID[id]
	if bd == nil || !bd.alive() {
		return false
	}
	bd.Extra = maps.Clone(bd.Extra)
	edit(&bd.Binding)
	return true
}

// RemoveBinding deletes a live binding behind the platform's back, and says whether there was one.
func (b *Broker) RemoveBinding(id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	bd := b.bindingByID[id]
	if bd == nil || !bd.alive() {
		return false
	}
	bd.erase()
	return true
}

func (b *Broker) addBinding(in *instance, bd *binding) {
	in.bindings, b.bindings = append(in.bindings, bd), append(b.bindings, bd)
	b.bindingByID[bd.ID] = bd
}

func (b *Broker) liveBinding(instanceID, id string) *binding {
	if bd := b.bindingByID[id]; bd != nil && bd.alive() && bd.InstanceID == instanceID {
		return bd
	}
	return nil
}

func (b *Broker) credentials(password string) json.RawMessage {
	c := object{
		"host": "db.invalid", "port": 5432, "username": "app", "password": password,
		"uri": "db://app:" + password + "@db.invalid:5432/main",
	}
	if b.has(NoUpdateAndNeverGone) {
		c["port"] = "5432"
	}
	return encode(c)
}

func (b *Broker) bindAccepted() object {
	if b.has(AcceptedBindHasEmptyCredentials) {
		return object{"credentials": object{}}
	}
	return object{}
}

func (b *Broker) bind(r *request) reply {
	q, in := r.Request, b.liveInstance(r.InstanceID)
	if in == nil {
		return noInstance(http.StatusBadRequest)
	}
	if bd := b.bindingByID[r.BindingID]; bd != nil && bd.alive() {
		return b.bindAgain(r, bd)
	}
	switch bare := q.ServiceID == "" && q.PlanID == ""; { // a rotation may leave the ids out
	case !bare && !in.hasPlan(q.ServiceID, q.PlanID):
		return in.wrongPlan()
	case in.busy():
		return concurrencyError()
	case in.settled != Ready:
		return refuse(http.StatusUnprocessableEntity, "the instance was never created")
	case !b.catalog.offer(in.ServiceID, in.PlanID).bindable:
		b.violate(r, "the plan is not bindable")
		return refuse(http.StatusBadRequest, "the plan is not bindable")
	}
	password := PasswordPrefix + rand.Text()
	bd := &binding{resource: resource{settled: Creating, origin: q}, Binding: Binding{
		ID: r.BindingID, InstanceID: in.ID, PredecessorID: q.PredecessorBindingID,
		Parameters: q.Parameters, Context: q.Context, Password: password, Credentials: b.credentials(password),
	}}
	if q.PredecessorBindingID != "" {
		switch old := b.liveBinding(in.ID, q.PredecessorBindingID); {
		case !b.catalog.offer(in.ServiceID, in.PlanID).rotatable:
			b.violate(r, "the plan is not binding_rotatable")
			return refuse(http.StatusBadRequest, "the plan's bindings cannot be rotated")
		case old == nil || old.settled != Ready:
			return refuse(http.StatusBadRequest, "the predecessor is not a binding of this instance")
		case !old.ExpiresAt.IsZero() && old.ExpiresAt.Before(time.Now()):
			return refuse(http.StatusBadRequest, "the predecessor has expired")
		default:
			bd.Parameters = old.Parameters
		}
	}
	op, ok := b.start(r, &bd.resource, func() { bd.settled = Ready })
	if !ok {
		return asyncRequired()
	}
	if b.onBind != nil {
		b.onBind(&bd.Binding)
	}
	b.addBinding(in, bd)
	if op != nil {
		return op.accepted(b.bindAccepted())
	}
	return answer(http.StatusCreated, bd.body())
}

func (b *Broker) bindAgain(r *request, bd *binding) reply {
	if bd.InstanceID != r.InstanceID {
		b.violate(r, "the binding id is in use on another instance")
		return refuse(http.StatusConflict, "the id is in use on another instance")
	}
	if out, ok := b.repeat(r, &bd.resource, b.bindAccepted()); ok {
		return out
	}
	if b.has(RepeatBindGivesDeadPassword) {
		return answer(http.StatusCreated, object{"credentials": b.credentials(DeadPassword)})
	}
	return answer(http.StatusOK, bd.body())
}

func (b *Broker) unbind(r *request) reply {
	switch in, bd := b.liveInstance(r.InstanceID), b.liveBinding(r.InstanceID, r.BindingID); {
	case bd == nil || b.hiddenByPlan(r, bd):
		return b.gone()
	case !in.hasPlan(r.Query.Get("service_id"), r.Query.Get("plan_id")):
		return in.wrongPlan()
	case in.busy():
		return concurrencyError()
	default:
		return b.remove(r, &bd.resource, bd.erase)
	}
}

func (b *Broker) fetchBinding(r *request) reply {
	in, bd := b.liveInstance(r.InstanceID), b.liveBinding(r.InstanceID, r.BindingID)
	switch {
	case bd == nil || b.hiddenByPlan(r, bd), bd.state() != Ready && !b.has(FetchGivesUnfinishedBindings):
		return refuse(http.StatusNotFound, "no such binding")
	case !b.catalog.offer(in.ServiceID, in.PlanID).bindingsRetrievable:
		return refuse(http.StatusBadRequest, "bindings cannot be fetched")
	}
	body := bd.body()
	if bd.Parameters != nil {
		body["parameters"] = bd.Parameters
	}
	if b.has(CredentialsOnlyOnRepeat) {
		delete(body, "credentials")
	}
	return answer(http.StatusOK, body)
}

func (b *Broker) pollBinding(r *request) reply {
	bd := b.bindingByID[r.BindingID]
	if bd == nil || bd.InstanceID != r.InstanceID {
		return refuse(http.StatusNotFound, "no such binding")
	}
	return b.poll(r, &bd.resource)
}
