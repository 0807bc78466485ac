package osb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/chandler-catalog/chandler/internal/text"
)

// Provision asks for a new instance.
func (c *Client) Provision(ctx context.Context, req ProvisionRequest) (InstanceResult, error) {
	return c.changeInstance(ctx, http.MethodPut, c.version(), req.Ref, req.AcceptsIncomplete, requestBody{
		OrganizationGUID: req.OrganizationGUID,
		SpaceGUID:        req.SpaceGUID,
		Context:          req.Context,
		Parameters:       req.Parameters,
		Maintenance:      MaintenanceInfo{Version: req.MaintenanceVersion},
	})
}

// Update asks for a change to an instance. Before API version 2.15 an update that asks only for
// maintenance is [Refused] with no call, since the broker would report success and do nothing.
func (c *Client) Update(ctx context.Context, req UpdateRequest) (InstanceResult, error) {
	v := c.version()
	upgrade := req.MaintenanceVersion != "" && req.MaintenanceVersion != req.PreviousMaintenanceVersion
	samePlan := req.PlanID == "" || req.PlanID == req.PreviousPlanID
	if v < sinceMaintenance && upgrade && samePlan && len(req.Parameters) == 0 {
		return InstanceResult{}, tooNew("maintenance", sinceMaintenance, v)
	}
	return c.changeInstance(ctx, http.MethodPatch, v, req.Ref, req.AcceptsIncomplete, requestBody{
		Context:     req.Context,
		Parameters:  req.Parameters,
		Maintenance: MaintenanceInfo{Version: req.MaintenanceVersion},
		Previous: previousValues{
			PlanID:      req.PreviousPlanID,
			Maintenance: MaintenanceInfo{Version: req.PreviousMaintenanceVersion},
		},
	})
}

func (c *Client) changeInstance(ctx context.Context, method string, v version, ref Ref, async bool, body requestBody) (InstanceResult, error) {
	path, err := instancePath(ref)
	if err != nil {
		return InstanceResult{}, err
	}
	body.ServiceID, body.PlanID = ref.ServiceID, ref.PlanID
	if v < sinceInstanceContext {
		body.Context = nil
	}
	if v < sinceMaintenance {
		body.Maintenance, body.Previous.Maintenance = MaintenanceInfo{}, MaintenanceInfo{}
	}
	r, err := c.send(ctx, call{method: method, path: path, version: v, async: async, body: &body})
	if err != nil {
		return InstanceResult{}, err
	}
	result, o, err := r.result()
	if err != nil {
		return InstanceResult{}, err
	}
	res := InstanceResult{Result: result, DashboardURL: readDashboardURL(o), Metadata: readInstanceMetadata(o)}
	res.Warnings = o.warnings.list()
	return res, nil
}

// Bind asks for new credentials. A request with a predecessor is sent without its parameters.
// Before API version 2.17 it is sent as an ordinary bind instead, with them.
func (c *Client) Bind(ctx context.Context, req BindRequest) (BindResult, error) {
	path, err := bindingPath(req.Ref)
	if err != nil {
		return BindResult{}, err
	}
	v := c.version()
	body := requestBody{ServiceID: req.ServiceID, PlanID: req.PlanID}
	if v >= sinceBindContext {
		body.Context = req.Context
	}
	if req.PredecessorID != "" && v >= sinceRotation {
		body.PredecessorID = req.PredecessorID
	} else {
		body.Parameters, body.AppGUID = req.Parameters, req.AppGUID
		body.BindResource = bindResource{AppGUID: req.AppGUID, Route: req.Route}
	}
	async := req.AcceptsIncomplete && v >= sinceAsyncBindings
	r, err := c.send(ctx, call{method: http.MethodPut, path: path, version: v, async: async, body: &body})
	if err != nil {
		return BindResult{}, err
	}
	result, o, err := r.result()
	if err != nil || result.Outcome == Accepted {
		return BindResult{Result: result}, err
	}
	binding, err := readBinding(o)
	if err != nil {
		return BindResult{}, r.malformed(err)
	}
	result.Warnings = o.warnings.list()
	return BindResult{Result: result, Binding: binding}, nil
}

// Deprovision deletes an instance. It refuses a request that names a binding.
func (c *Client) Deprovision(ctx context.Context, req DeleteRequest) (Result, error) {
	if req.BindingID != "" {
		return Result{}, Errorf(Refused, "a request to deprovision names a binding; use Unbind to delete a binding")
	}
	path, err := instancePath(req.Ref)
	if err != nil {
		return Result{}, err
	}
	return c.delete(ctx, c.version(), path, req)
}

// Unbind deletes a binding.
func (c *Client) Unbind(ctx context.Context, req DeleteRequest) (Result, error) {
	path, err := bindingPath(req.Ref)
	if err != nil {
		return Result{}, err
	}
	v := c.version()
	req.AcceptsIncomplete = req.AcceptsIncomplete && v >= sinceAsyncBindings
	return c.delete(ctx, v, path, req)
}

func (c *Client) delete(ctx context.Context, v version, path string, req DeleteRequest) (Result, error) {
	r, err := c.send(ctx, call{method: http.MethodDelete, path: path, version: v, async: req.AcceptsIncomplete, hints: req.Ref})
	if err != nil {
		return Result{}, err
	}
	if c.lenientDelete {
		switch {
		case (r.status == http.StatusNotFound || r.status == http.StatusGone) && r.form() == formText:
			return Result{}, &Error{Kind: Gone, Status: r.status, Description: http.StatusText(r.status)}
		case r.status == http.StatusNotFound && r.form() == formBroker:
			e := r.failure()
			e.Kind = Gone
			return Result{}, e
		case r.status == http.StatusNoContent, r.status == http.StatusOK && len(bytes.TrimSpace(text.Decode(r.body))) == 0:
			return Result{Outcome: Done}, nil
		}
	}
	result, _, err := r.result()
	return result, err
}

// LastOperation asks how an operation is going. A reply with no known state is [Garbled].
func (c *Client) LastOperation(ctx context.Context, req PollRequest) (Progress, error) {
	pathOf := instancePath
	if req.BindingID != "" {
		pathOf = bindingPath
	}
	path, err := pathOf(req.Ref)
	if err != nil {
		return Progress{}, err
	}
	r, o, err := c.get(ctx, call{path: path + "/last_operation", version: c.version(), hints: req.Ref, operation: req.Operation})
	if err != nil {
		return Progress{}, err
	}
	description := r.sanitize(o.string("description"), maxDescription)
	switch state := State(o.string("state")); state {
	case StateInProgress, StateSucceeded, StateFailed:
		return Progress{State: state, Description: description, RetryAfter: r.retryAfter(), Damage: readDamage(o)}, nil
	}
	e := r.malformed(errors.New(`the reply's state is not "in progress", "succeeded" or "failed"`))
	e.Code = r.sanitize(o.string("error"), maxCode)
	if description != "" {
		e.Description += ": " + description
	}
	return Progress{}, e
}

// FetchInstance describes an instance. Before API version 2.14 it is [Refused] with no call.
func (c *Client) FetchInstance(ctx context.Context, ref Ref) (Instance, error) {
	_, o, err := c.fetch(ctx, ref, instancePath)
	if err != nil {
		return Instance{}, err
	}
	return Instance{
		ServiceID:          o.string("service_id"),
		PlanID:             o.string("plan_id"),
		DashboardURL:       readDashboardURL(o),
		MaintenanceVersion: o.object("maintenance_info").string("version"),
		Parameters:         o.raw("parameters", jsonObject),
		Metadata:           readInstanceMetadata(o),
	}, nil
}

// FetchBinding returns a binding's credentials. Before API version 2.14 it is [Refused] with no call.
func (c *Client) FetchBinding(ctx context.Context, ref Ref) (Binding, error) {
	r, o, err := c.fetch(ctx, ref, bindingPath)
	if err != nil {
		return Binding{}, err
	}
	binding, err := readBinding(o)
	if err != nil {
		return Binding{}, r.malformed(err)
	}
	return binding, nil
}

func (c *Client) fetch(ctx context.Context, ref Ref, pathOf func(Ref) (string, error)) (*reply, object, error) {
	path, err := pathOf(ref)
	if err != nil {
		return nil, object{}, err
	}
	v := c.version()
	if v < sinceFetch {
		return nil, object{}, tooNew("fetching", sinceFetch, v)
	}
	if v < sinceFetchHints {
		ref = Ref{}
	}
	return c.get(ctx, call{path: path, version: v, hints: ref})
}

// get makes a call that succeeds only with a 200 and a JSON object.
func (c *Client) get(ctx context.Context, call call) (*reply, object, error) {
	call.method = http.MethodGet
	r, err := c.send(ctx, call)
	if err != nil {
		return nil, object{}, err
	}
	if r.status != http.StatusOK {
		return nil, object{}, r.failure()
	}
	o, err := r.object()
	return r, o, err
}

func tooNew(feature string, since, inUse version) error {
	return Errorf(Refused, "%s needs API version %s, and the broker is called with %s", feature, since, inUse)
}

func instancePath(ref Ref) (string, error) {
	if ref.InstanceID == "" {
		return "", Errorf(Refused, "the request has no instance id")
	}
	return "/v2/service_instances/" + escape(ref.InstanceID), nil
}

func bindingPath(ref Ref) (string, error) {
	if ref.BindingID == "" {
		return "", Errorf(Refused, "the request has no binding id")
	}
	path, err := instancePath(ref)
	return fmt.Sprintf("%s/service_bindings/%s", path, escape(ref.BindingID)), err
}

// escape percent-encodes all but unreserved characters. It also encodes "." and "..", which would change the path.
func escape(s string) string {
	if s == "." || s == ".." {
		return strings.Repeat("%2E", len(s))
	}
	return strings.ReplaceAll(url.QueryEscape(s), "+", "%20")
}
