package faultybroker

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

type object = map[string]any

type reply struct {
	status int
	header http.Header
	body   []byte
}

func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic("faultybroker: a script holds a value that is not JSON: " + err.Error())
	}
	return data
}

func answer(status int, body object) reply { return reply{status: status, body: encode(body)} }

func refuse(status int, format string, args ...any) reply {
	return answer(status, object{"description": fmt.Sprintf(format, args...)})
}

func unprocessable(code, description string) reply {
	return answer(http.StatusUnprocessableEntity, object{"error": code, "description": description})
}

func concurrencyError() reply {
	return unprocessable("ConcurrencyError", "another operation is in progress")
}

// request is a call with what was found wrong in it.
type request struct {
	*Call
	malformed  string // draws a 400
	emptyValue string // draws a 400 only from a broker that refuses empty values
}

// serve plays the scripts around the broker's real work.
func (b *Broker) serve(w http.ResponseWriter, hr *http.Request) {
	body, err := io.ReadAll(hr.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r := b.parse(hr, body)
	var fault *Script
	var hooks []*Script
	b.locked(func() {
		b.admit(r)
		fault, hooks = b.take(r.Call, actReply, actDrop, actHang), b.takeHooks(r.Call)
	})
	out, ok := b.play(r, fault, hooks, hr.Context().Done())
	// The call leaves the ledger's count before the platform can see its end and send the next.
	b.locked(func() {
		b.inFlight--
		if !ok {
			return
		}
		r.Status = out.status
		switch {
		case !b.has(OldDialect):
			w.Header().Set("Content-Type", "application/json")
		case out.status < http.StatusBadRequest:
			w.Header().Set("Content-Type", "text/html")
		default:
			w.Header().Set("Content-Type", "text/plain")
		}
	})
	if !ok {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), out.header)
	w.WriteHeader(out.status)
	_, _ = w.Write(out.body)
}

// play returns the reply to send, or false to drop the connection.
func (b *Broker) play(r *request, fault *Script, hooks []*Script, hungUp <-chan struct{}) (reply, bool) {
	runHooks := func(after bool) {
		for _, h := range hooks {
			if (h.match.timing == afterWork) == after {
				var c Call
				b.locked(func() { c = *r.Call; h.hit() })
				h.hook(c)
			}
		}
	}
	var out reply
	work := func() {
		b.locked(func() { out = b.work(r) })
		runHooks(true)
	}

	runHooks(false)
	if fault == nil {
		work()
		return out, true
	}
	if fault.match.timing == afterWork {
		work()
	}
	b.locked(func() {
		if fault.match.timing == late {
			fault.whenReleased(func() { out = b.work(r) })
		}
		fault.hit()
	})
	if fault.action != actHang {
		return fault.reply, fault.action == actReply
	}
	select {
	case <-hungUp:
		return reply{}, false
	case <-fault.released:
	}
	if fault.match.timing == beforeWork {
		work()
	}
	b.mu.Lock() // a late request's work is done once its release has let go of the lock
	defer b.mu.Unlock()
	return out, true
}

var routes = map[string]Kind{
	"GET catalog":                                               Catalog,
	"PUT service_instances/*":                                   Provision,
	"PATCH service_instances/*":                                 Update,
	"DELETE service_instances/*":                                Deprovision,
	"GET service_instances/*":                                   FetchInstance,
	"GET service_instances/*/last_operation":                    PollInstance,
	"PUT service_instances/*/service_bindings/*":                Bind,
	"DELETE service_instances/*/service_bindings/*":             Unbind,
	"GET service_instances/*/service_bindings/*":                FetchBinding,
	"GET service_instances/*/service_bindings/*/last_operation": PollBinding,
}

// parse routes by hand, because a ServeMux would redirect a doubled slash and so hide it.
func (b *Broker) parse(hr *http.Request, body []byte) *request {
	r := &request{Call: &Call{
		Kind: Stray, Method: hr.Method, Path: hr.URL.EscapedPath(),
		Query: hr.URL.Query(), Header: hr.Header, Body: body, Time: time.Now(),
	}}
	if rest, ok := strings.CutPrefix(r.Path, b.prefix+"/v2/"); ok {
		parts := strings.Split(rest, "/")
		var ids [2]string
		for i := range ids {
			if at := 2*i + 1; at < len(parts) && parts[at] != "" {
				ids[i], _ = url.PathUnescape(parts[at]) // an escaped path is always valid
				parts[at] = "*"
			}
		}
		if kind, ok := routes[hr.Method+" "+strings.Join(parts, "/")]; ok {
			r.Kind, r.InstanceID, r.BindingID = kind, ids[0], ids[1]
		}
	}
	r.malformed = r.check()
	return r
}

// check reads the body, and returns the first thing that the standard forbids in the request.
func (r *request) check() string {
	if r.Kind == Stray {
		return "no such route"
	}
	q := &r.Request
	if r.Kind == Provision || r.Kind == Update || r.Kind == Bind {
		if err := json.Unmarshal(r.Body, q); err != nil {
			return "the body cannot be read: " + err.Error()
		}
	}
	if string(q.Parameters) == "null" {
		q.Parameters, r.emptyValue = nil, "parameters is null"
	}
	if r.Query.Has("operation") && r.Query.Get("operation") == "" {
		r.emptyValue = "operation is empty"
	}
	if (q.Parameters != nil && q.Parameters[0] != '{') || (q.Context != nil && q.Context[0] != '{') {
		return "parameters and context must be objects"
	}
	required := []string{"X-Broker-API-Version", r.Header.Get("X-Broker-API-Version")}
	switch {
	case r.Kind == Provision:
		required = append(required, "service_id", q.ServiceID, "plan_id", q.PlanID,
			"organization_guid", q.OrganizationGUID, "space_guid", q.SpaceGUID)
	case r.Kind == Update:
		required = append(required, "service_id", q.ServiceID)
	case r.Kind == Bind && q.PredecessorBindingID == "":
		required = append(required, "service_id", q.ServiceID, "plan_id", q.PlanID)
	case r.Kind == Unbind || r.Kind == Deprovision:
		required = append(required, "service_id", r.Query.Get("service_id"), "plan_id", r.Query.Get("plan_id"))
	}
	for field := range slices.Chunk(required, 2) {
		if field[1] == "" {
			return field[0] + " is missing"
		}
	}
	return ""
}

// admit enters a call in the ledger, and notes what the platform should not have sent.
func (b *Broker) admit(r *request) {
	if r.Kind == Provision {
		if _, known := b.places[r.InstanceID]; !known {
			b.places[r.InstanceID] = placeOf(r.Request.Context)
		}
	}
	p := b.places[r.InstanceID]
	r.Namespace, r.InstanceName = p.namespace, p.name
	b.record(r.Call)

	for _, problem := range []string{r.malformed, r.emptyValue} {
		if problem != "" {
			b.violate(r, problem)
		}
	}
	ids := [2]string{r.InstanceID, r.BindingID}
	if r.Method == http.MethodPut && b.deleteSeen[ids] {
		b.violate(r, "a PUT came after a DELETE of the same id")
	}
	if r.Kind == Deprovision || r.Kind == Unbind {
		b.deleteSeen[ids] = true
	}
	if in := b.liveInstance(r.InstanceID); r.Kind == Deprovision && in != nil {
		if i := slices.IndexFunc(in.bindings, (*binding).alive); i >= 0 {
			b.violate(r, "the instance still has the binding "+in.bindings[i].ID)
		}
	}
}

func placeOf(context json.RawMessage) place {
	var c struct {
		Namespace string `json:"namespace"`
		Name      string `json:"instance_name"`
	}
	_ = json.Unmarshal(context, &c) // context is optional
	return place{c.Namespace, c.Name}
}

// work carries out a request as an unscripted broker would. The broker must be locked.
func (b *Broker) work(r *request) reply {
	versions, denied := b.versions, http.StatusUnauthorized
	if b.has(OldDialect) {
		versions, denied = []string{"2.14"}, http.StatusForbidden
	}
	switch {
	case r.Kind == Stray:
		return refuse(http.StatusNotFound, "no such route")
	case b.authorization != "" && r.Header.Get("Authorization") != b.authorization:
		return refuse(denied, "wrong login")
	case r.malformed != "":
		return refuse(http.StatusBadRequest, "%s", r.malformed)
	case !slices.Contains(versions, r.Header.Get("X-Broker-API-Version")):
		return refuse(http.StatusPreconditionFailed, "this broker speaks API version %s", strings.Join(versions, ", "))
	case r.emptyValue != "" && b.has(RefusesEmptyValues):
		return refuse(http.StatusBadRequest, "%s", r.emptyValue)
	}
	switch r.Kind {
	case Provision:
		return b.provision(r)
	case Update:
		return b.update(r)
	case Deprovision:
		return b.deprovision(r)
	case FetchInstance:
		return b.fetchInstance(r)
	case PollInstance:
		return b.pollInstance(r)
	case Bind:
		return b.bind(r)
	case Unbind:
		return b.unbind(r)
	case FetchBinding:
		return b.fetchBinding(r)
	case PollBinding:
		return b.pollBinding(r)
	default:
		return b.catalog.serve(r)
	}
}
