package check

import (
	"context"
	"encoding/json"
	"net/http"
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

func (l *lifecycleRun) checkBindings(ctx context.Context, instance *resource) error {
	binding, send := l.newBinding(ctx, instance, "")
	first, delivered, err := l.bind(ctx, "a bind", binding, send)
	if err != nil {
		return err
	}
	repeat, err := l.repeat(ctx, binding, first, send)
	if err != nil {
		return err
	}
	given, again := delivered.credentials(), repeat.credentials()
	switch {
	case len(given) > 0:
		l.checker.expect(bindCredentials, true, "")
		l.checker.expect(bindStable, len(again) == 0 || reflect.DeepEqual(given, again), "%s gave other credentials than the first", repeat.call)
	case len(again) > 0:
		l.checker.expect(bindCredentials, false, "%s gave no credentials, and only %s did", delivered.call, repeat.call)
	default:
		other := slices.ContainsFunc(features, func(f feature) bool { return delivered.has(f.field) })
		l.checker.expect(bindCredentials.asWarning(), other || len(l.service.Requires) > 0, "%s gave no credentials", delivered.call)
	}
	if l.plan.BindingRotatable && l.checker.supports("2.17") {
		if err := l.checkRotation(ctx, instance, binding, given); err != nil {
			return err
		}
	}
	l.checkEndpoints(ctx, binding, delivered)
	if err := l.checkRemoval(ctx, binding, l.service.BindingsRetrievable); err != nil {
		return err
	}
	return l.checkUnknownIDs(ctx, instance)
}

// checkEndpoints finds out whether a platform that is older than endpoints would be sent them.
func (l *lifecycleRun) checkEndpoints(ctx context.Context, binding *resource, r reply) {
	const before = "2.14"
	version := l.checker.client.APIVersion()
	if r.has("endpoints") && l.checker.supports("2.15") {
		if !l.service.BindingsRetrievable {
			l.checker.skip("whether an older platform is sent endpoints; run again with --api-version %s", before)
			return
		}
		version = before
		l.checker.recorder.edit = func(h http.Header) { h.Set("X-Broker-API-Version", before) }
		defer func() { l.checker.recorder.edit = nil }()
		if r = l.checker.fetch(ctx, "a fetch of the binding", binding.Ref); r.err != nil {
			l.checker.skip("whether an older platform is sent endpoints, since with version %s %s", before, r)
			return
		}
	}
	l.checker.expect(bindEndpoints, !r.has("endpoints"), "%s with version %s gave endpoints", r.call, version)
}

// checkUnknownIDs sends binds that the broker should refuse, and deletes whatever they make.
func (l *lifecycleRun) checkUnknownIDs(ctx context.Context, instance *resource) error {
	service, plan := *instance, *instance
	service.ServiceID, plan.PlanID = uuid.NewString(), uuid.NewString()
	for _, wrong := range []struct {
		what     string
		instance *resource
	}{{"service", &service}, {"plan", &plan}} {
		res, send := l.newBinding(ctx, wrong.instance, "")
		res.other = instance.Ref
		res.other.BindingID = res.BindingID
		r := l.checker.retryWhileBusy(ctx, func() reply { return send("a bind with an unknown " + wrong.what) })
		if l.checker.expect(bindInvalid, r.refused(), "%s", r); !l.checker.remove(ctx, res, false) {
			return errLeftover
		}
	}
	return nil
}

// newBinding returns a new binding, and a function that sends the same bind request on every call.
func (l *lifecycleRun) newBinding(ctx context.Context, instance *resource, predecessor string) (*resource, func(name string) reply) {
	res := &resource{Ref: instance.Ref, limit: instance.limit}
	res.BindingID = uuid.NewString()
	req := osb.BindRequest{
		Ref: res.Ref, Parameters: l.checker.opts.Lifecycle.BindParameters.JSON(), Context: l.context(res),
		AppGUID: l.namespace, PredecessorID: predecessor, AcceptsIncomplete: true,
	}
	if slices.Contains(l.service.Requires, "route_forwarding") {
		req.Route = tenant + ".invalid" // A route service has nothing to bind without one. No name under .invalid resolves.
	}
	return res, func(name string) reply {
		return l.checker.put(ctx, name, res, func(ctx context.Context) (osb.Result, error) {
			result, err := l.checker.client.Bind(ctx, req)
			return result.Result, err
		})
	}
}

// bind returns the first reply, and the one from which a platform would take the credentials.
func (l *lifecycleRun) bind(ctx context.Context, name string, res *resource, send func(string) reply) (first, delivered reply, err error) {
	first, err = l.create(ctx, name, res, send)
	async := first.Outcome == osb.Accepted
	if async {
		l.checker.expect(bindAccepted, !first.has("credentials"), "the 202 to %s has the field credentials", name)
		l.checker.expect(bindCredentials, l.service.BindingsRetrievable, "%s, and the catalog does not set bindings_retrievable", first)
	}
	if err != nil {
		return first, first, err
	}
	delivered = first
	if async || l.service.BindingsRetrievable && l.checker.supports("2.14") {
		fetched := l.checker.fetch(ctx, "a fetch of the new binding", res.Ref)
		if l.service.BindingsRetrievable {
			l.checker.expect(fetchReply, fetched.err == nil, "%s", fetched)
		}
		if async {
			delivered = fetched
		}
	}
	l.checkBindingFields(delivered)
	return first, delivered, nil
}

func (l *lifecycleRun) checkBindingFields(r reply) {
	for _, f := range features {
		l.checker.expect(bindRequires, !r.has(f.field) || slices.Contains(l.service.Requires, f.name), "%s gave %s, and requires lacks %s", r.call, f.field, f.name)
	}
	if r.has("endpoints") {
		err := json.Unmarshal(r.fields["endpoints"], new([]osb.Endpoint))
		l.checker.expect(replyFields, err == nil, `in the reply to %s, endpoints are not like [{"host": "db", "ports": ["5432"]}], with ports as strings`, r.call)
	}
	var times osb.BindingMetadata
	if json.Unmarshal(r.fields["metadata"], &times) == nil && !times.ExpiresAt.IsZero() {
		l.checker.expect(replyFields, !times.RenewBefore.After(times.ExpiresAt), "in the reply to %s, renew_before is later than expires_at", r.call)
		l.checker.expect(replyFields, times.ExpiresAt.After(time.Now()), "in the reply to %s, expires_at has passed already", r.call)
	}
}

func (l *lifecycleRun) checkRotation(ctx context.Context, instance, old *resource, oldCredentials credentials) error {
	successor, send := l.newBinding(ctx, instance, old.BindingID)
	first, delivered, err := l.bind(ctx, "a rotation", successor, send)
	if l.checker.expect(bindRotation, err == nil, "%v", err) {
		same := len(oldCredentials) > 0 && reflect.DeepEqual(oldCredentials, delivered.credentials())
		l.checker.expect(bindRotation.asWarning(), !same, "%s gave the predecessor's credentials", first.call)
		if l.service.BindingsRetrievable {
			r := l.checker.fetch(ctx, "a fetch of the predecessor", old.Ref)
			l.checker.expect(bindRotation, r.err == nil, "%s", r)
		}
	}
	if !l.checker.remove(ctx, successor, err == nil) {
		return errLeftover
	}
	return nil
}
