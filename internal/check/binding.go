package check

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/chandler-catalog/chandler/osb"
)

// credentials are free-form JSON. They are compared, and never shown.
type credentials map[string]any

func (r reply) credentials() (c credentials) {
	_ = json.Unmarshal(r.fields["credentials"], &c) // The client fails a call over any other type.
	return c
}

func (r reply) has(field string) bool {
	return !slices.Contains([]string{"", "null", `""`, "[]"}, string(r.fields[field]))
}

func (o *order) checkBindings(ctx context.Context, instance *resource) error {
	binding, send := o.binder(ctx, instance, "")
	first, delivered, err := o.bind(ctx, "a bind", binding, send)
	if err != nil {
		return err
	}
	repeat, err := o.repeat(ctx, binding, first, send)
	if err != nil {
		return err
	}
	given, again := delivered.credentials(), repeat.credentials()
	switch {
	case len(given) > 0:
		o.expect(bindCredentials, true, "")
		o.expect(bindStable, len(again) == 0 || reflect.DeepEqual(given, again), "%s gave other credentials than the first", repeat.call)
	case len(again) > 0:
		o.expect(bindCredentials, false, "%s gave no credentials, and only %s did", delivered.call, repeat.call)
	default:
		other := slices.ContainsFunc(features, func(f feature) bool { return delivered.has(f.field) })
		o.expect(bindCredentials.lesser(), other || len(o.service.Requires) > 0, "%s gave no credentials", delivered.call)
	}
	if o.plan.BindingRotatable && o.speaks("2.17") {
		if err := o.checkRotation(ctx, instance, binding, given); err != nil {
			return err
		}
	}
	return o.checkRemoval(ctx, binding, o.service.BindingsRetrievable)
}

// binder returns a new binding, and a function that sends one and the same request for it.
func (o *order) binder(ctx context.Context, instance *resource, predecessor string) (*resource, func(name string) reply) {
	res := &resource{Ref: instance.Ref, limit: instance.limit}
	res.BindingID = uuid.NewString()
	req := osb.BindRequest{
		Ref: res.Ref, Parameters: o.Lifecycle.BindParameters.JSON(), Context: o.context(res),
		AppGUID: o.namespace, PredecessorID: predecessor, AcceptsIncomplete: true,
	}
	return res, func(name string) reply {
		return o.put(ctx, name, res, func(ctx context.Context) (osb.Result, error) {
			result, err := o.client.Bind(ctx, req)
			return result.Result, err
		})
	}
}

// bind returns the first reply, and the one from which a platform would take the credentials.
func (o *order) bind(ctx context.Context, name string, res *resource, send func(string) reply) (first, delivered reply, err error) {
	first, err = o.create(ctx, name, res, send)
	async := first.Outcome == osb.Accepted
	if async {
		o.expect(bindAccepted, !first.has("credentials"), "the 202 to %s has the field credentials", name)
		o.expect(bindCredentials, o.service.BindingsRetrievable, "%s, and the catalog does not set bindings_retrievable", first)
	}
	if err != nil {
		return first, first, err
	}
	delivered = first
	if async || o.service.BindingsRetrievable && o.speaks("2.14") {
		fetched := o.fetch(ctx, "a fetch of the new binding", res.Ref)
		if o.service.BindingsRetrievable {
			o.expect(fetchReply, fetched.err == nil, "%s", fetched)
		}
		if async {
			delivered = fetched
		}
	}
	o.checkBindingFields(delivered)
	return first, delivered, nil
}

func (o *order) checkBindingFields(r reply) {
	for _, f := range features {
		o.expect(bindRequires, !r.has(f.field) || slices.Contains(o.service.Requires, f.name), "%s gave %s, and requires lacks %s", r.call, f.field, f.name)
	}
	if r.has("endpoints") {
		err := json.Unmarshal(r.fields["endpoints"], new([]osb.Endpoint))
		o.expect(replyFields, err == nil, `in the reply to %s, endpoints are not like [{"host": "db", "ports": ["5432"]}], with ports as strings`, r.call)
	}
	var times osb.BindingMetadata
	if json.Unmarshal(r.fields["metadata"], &times) == nil && !times.ExpiresAt.IsZero() {
		o.expect(replyFields, !times.RenewBefore.After(times.ExpiresAt), "in the reply to %s, renew_before is later than expires_at", r.call)
		o.expect(replyFields, times.ExpiresAt.After(time.Now()), "in the reply to %s, expires_at has passed already", r.call)
	}
}

func (o *order) checkRotation(ctx context.Context, instance, old *resource, oldCredentials credentials) error {
	successor, send := o.binder(ctx, instance, old.BindingID)
	first, delivered, err := o.bind(ctx, "a rotation", successor, send)
	if o.expect(bindRotation, err == nil, "%v", err) {
		same := len(oldCredentials) > 0 && reflect.DeepEqual(oldCredentials, delivered.credentials())
		o.expect(bindRotation.lesser(), !same, "%s gave the predecessor's credentials", first.call)
		if o.service.BindingsRetrievable {
			r := o.fetch(ctx, "a fetch of the predecessor", old.Ref)
			o.expect(bindRotation, r.err == nil, "%s", r)
		}
	}
	if !o.remove(ctx, successor, err == nil) {
		return errLeft
	}
	return nil
}
