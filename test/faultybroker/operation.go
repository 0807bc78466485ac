package faultybroker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
)

// State is where an instance or a binding is in its life.
type State string

// The states. Every one but Deleted is alive; Failed is what a failed create leaves.
const (
	Creating State = "creating"
	Ready    State = "ready"
	Failed   State = "failed"
	Updating State = "updating"
	Deleting State = "deleting"
	Deleted  State = "deleted"
)

// resource is the life cycle that instances and bindings share.
type resource struct {
	settled State        // Creating, Ready, Failed or Deleted
	origin  Request      // what a repeated PUT is compared with
	ops     []*operation // the asynchronous operations, oldest first
	last    *operation   // nil when the last change was synchronous
}

type operation struct {
	Async
	kind    Kind
	request Request
	state   string
	of      *resource
	apply   func()
}

const (
	inProgress = "in progress"
	succeeded  = "succeeded"
	failed     = "failed"
)

func (r *resource) alive() bool { return r.settled != Deleted }
func (r *resource) busy() bool  { return r.last != nil && r.last.state == inProgress }

func (r *resource) state() State {
	switch {
	case r.busy() && r.last.kind == Update:
		return Updating
	case r.busy() && r.last.deletes():
		return Deleting
	}
	return r.settled
}

// erase deletes the resource, and so fails whatever was going on.
func (r *resource) erase() {
	if r.busy() {
		r.last.state, r.last.Fail = failed, "it was deleted"
	}
	r.settled = Deleted
}

func (o *operation) deletes() bool { return o.kind == Deprovision || o.kind == Unbind }

func (o *operation) finish() {
	switch {
	case o.state != inProgress:
	case o.Fail == "":
		o.state = succeeded
		o.apply()
	default:
		o.state = failed
		if o.of.settled == Creating {
			o.of.settled = Failed
		}
	}
}

// accepted is the 202 for the operation, with any other fields of the reply.
func (o *operation) accepted(body object) reply {
	if o.Operation != "" {
		body["operation"] = o.Operation
	}
	return answer(http.StatusAccepted, body)
}

// start runs apply now and returns nil, or returns the operation that will run it.
// It returns false, having changed nothing, when the platform did not permit the operation.
func (b *Broker) start(r *request, res *resource, apply func()) (*operation, bool) {
	script := b.take(r.Call, actAsync)
	async := script != nil || (r.Kind == Bind && b.has(AcceptedBindHasEmptyCredentials|CredentialsOnlyOnRepeat))
	if async && r.Query.Get("accepts_incomplete") != "true" {
		return nil, false
	}
	if res.busy() { // only a cancellable create gets here
		res.last.Fail = "it was cancelled"
		res.last.finish()
	}
	res.last = nil
	if !async {
		apply()
		return nil, true
	}
	op := &operation{kind: r.Kind, request: r.Request, state: inProgress, of: res, apply: apply}
	res.last, res.ops = op, append(res.ops, op)
	if script != nil {
		op.Async = script.async
		script.hit()
		if op.Held {
			script.whenReleased(op.finish)
		}
	}
	b.serial++
	op.Operation = cmp.Or(op.Operation, fmt.Sprintf("%s #%d a+b/c&d=%%20", r.Kind, b.serial))
	if r.Kind == Provision && b.has(LooseProvisionReplies) {
		op.Operation = ""
	}
	return op, true
}

func asyncRequired() reply {
	return unprocessable("AsyncRequired", "this request needs accepts_incomplete=true")
}

// repeat answers a PUT for a live resource, unless that is ready and the request is identical.
func (b *Broker) repeat(r *request, res *resource, acceptedBody object) (reply, bool) {
	if !sameRequest(res.origin, r.Request) {
		return refuse(http.StatusConflict, "the id is in use with other attributes"), true
	}
	if out, ok := b.oddRepeat(res); ok {
		return out, true
	}
	switch res.state() {
	case Ready:
		return reply{}, false
	case Creating:
		return res.last.accepted(acceptedBody), true
	case Failed:
		return refuse(http.StatusInternalServerError, "its creation failed: %s", res.ops[0].Fail), true
	default:
		return concurrencyError(), true
	}
}

func (b *Broker) remove(r *request, res *resource, apply func()) reply {
	if res.busy() {
		if res.last.deletes() {
			return res.last.accepted(object{})
		}
		if res.settled != Creating || !res.last.Cancellable {
			return concurrencyError()
		}
	}
	switch op, ok := b.start(r, res, apply); {
	case !ok:
		return asyncRequired()
	case op != nil:
		return op.accepted(object{})
	}
	return answer(http.StatusOK, object{})
}

func (b *Broker) poll(r *request, res *resource) reply {
	op := res.last
	if token := r.Query.Get("operation"); token != "" && (op == nil || op.Operation != token) {
		i := slices.IndexFunc(res.ops, func(o *operation) bool { return o.Operation == token })
		if i < 0 {
			b.violate(r, "the operation is not one that the broker gave out")
			return refuse(http.StatusBadRequest, "no such operation")
		}
		op = res.ops[i]
	}
	if op != nil && op.state == inProgress && !op.Held {
		if op.Polls--; op.Polls < 0 {
			op.finish()
		}
	}
	switch {
	case !res.alive() && (op == nil || op.deletes()):
		if b.has(NoUpdateAndNeverGone) {
			return answer(http.StatusOK, object{"state": succeeded})
		}
		return answer(http.StatusGone, object{})
	case !res.alive():
		return refuse(http.StatusNotFound, "it does not exist")
	case op == nil:
		return answer(http.StatusOK, object{"state": succeeded})
	}
	return op.progress()
}

func (o *operation) progress() reply {
	body, header := object{"state": o.state}, http.Header{}
	switch o.state {
	case inProgress:
		if o.Progress != "" {
			body["description"] = o.Progress
		}
		if o.RetryAfter != "" {
			header.Set("Retry-After", o.RetryAfter)
		}
	case failed:
		body["description"] = o.Fail
		if o.InstanceUnusable {
			body["instance_usable"] = false
		}
		if o.UpdateUnrepeatable {
			body["update_repeatable"] = false
		}
	}
	return reply{status: http.StatusOK, header: header, body: encode(body)}
}

// sameRequest compares the attributes of two requests. Context is not one of them.
func sameRequest(a, b Request) bool {
	return a.ServiceID == b.ServiceID && a.PlanID == b.PlanID && a.MaintenanceInfo.Version == b.MaintenanceInfo.Version &&
		a.PredecessorBindingID == b.PredecessorBindingID && reflect.DeepEqual(fields(a.Parameters), fields(b.Parameters))
}

// fields decodes a JSON object, or nothing, with exact numbers.
func fields(raw json.RawMessage) object {
	o := object{}
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	_ = d.Decode(&o) // requests were checked on arrival
	return o
}
