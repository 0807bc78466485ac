package osb

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/chandler-catalog/chandler/internal/text"
)

func (x *exchange) catalog() error {
	known := Validators{ETag: x.r.Header.Get("If-None-Match"), LastModified: x.r.Header.Get("If-Modified-Since")}
	// A provider's validators stand for its whole catalog. An older caller gets less, and so gets an ETag of its own.
	whole := x.readable() >= newestVersion
	var req CatalogRequest
	if whole {
		req.Known = known
	}
	catalog, err := x.provider.Catalog(x.r.Context(), req)
	if err != nil {
		return err
	}
	if catalog.Unchanged && req.Known == (Validators{}) {
		return errors.New("the provider called the catalog unchanged, though the request knew none")
	}
	if !whole {
		catalog.Validators = Validators{}
	}
	catalog.Services = x.readable().services(catalog.Services)
	x.w.Header().Add("Vary", headerVersion+", User-Agent")
	body, err := encode(catalog)
	if err != nil {
		return fmt.Errorf("encoding the catalog: %w", err)
	}
	current := catalog.Validators
	if current.ETag == "" && !catalog.Unchanged {
		current.ETag = fmt.Sprintf(`"%x"`, sha256.Sum256(body))
	}
	for name, value := range map[string]string{"ETag": current.ETag, "Last-Modified": current.LastModified} {
		if value != "" {
			x.w.Header().Set(name, value)
		}
	}
	if catalog.Unchanged || upToDate(known, current) {
		x.w.WriteHeader(http.StatusNotModified)
	} else {
		x.write(http.StatusOK, 0, body)
	}
	return nil
}

func upToDate(known, current Validators) bool {
	if known.ETag == "" {
		return known.LastModified != "" && known.LastModified == current.LastModified
	}
	for tag := range strings.SplitSeq(known.ETag, ",") {
		if tag = strings.TrimSpace(tag); tag == "*" || strings.TrimPrefix(tag, "W/") == strings.TrimPrefix(current.ETag, "W/") {
			return true
		}
	}
	return false
}

func (x *exchange) provision() error {
	body, err := x.readBody()
	if err != nil {
		return err
	}
	if err := cmp.Or(require("service_id", body.ServiceID), require("plan_id", body.PlanID),
		require("organization_guid", body.OrganizationGUID), require("space_guid", body.SpaceGUID)); err != nil {
		return err
	}
	res, err := x.provider.Provision(x.r.Context(), ProvisionRequest{
		Ref:                x.ref,
		Parameters:         body.Parameters,
		Context:            body.Context,
		OrganizationGUID:   body.OrganizationGUID,
		SpaceGUID:          body.SpaceGUID,
		MaintenanceVersion: body.Maintenance.Version,
		AcceptsIncomplete:  x.async,
	})
	if err != nil {
		return err
	}
	return x.sendInstanceResult(x.readable().provisioned(res))
}

func (x *exchange) update() error {
	updater, ok := x.provider.(Updater)
	if !ok {
		return &Error{Kind: Refused, Status: http.StatusUnprocessableEntity, Description: "this broker does not update instances"}
	}
	body, err := x.readBody()
	if err := cmp.Or(err, require("service_id", body.ServiceID)); err != nil {
		return err
	}
	res, err := updater.Update(x.r.Context(), UpdateRequest{
		Ref:                        x.ref,
		Parameters:                 body.Parameters,
		Context:                    body.Context,
		MaintenanceVersion:         body.Maintenance.Version,
		PreviousPlanID:             body.Previous.PlanID,
		PreviousMaintenanceVersion: body.Previous.Maintenance.Version,
		AcceptsIncomplete:          x.async,
	})
	if err != nil {
		return err
	}
	return x.sendInstanceResult(x.readable().updated(res))
}

func (x *exchange) delete() error {
	if err := cmp.Or(require("service_id", x.ref.ServiceID), require("plan_id", x.ref.PlanID)); err != nil {
		return err
	}
	remove := x.provider.Deprovision
	if x.ref.BindingID != "" {
		remove = x.provider.Unbind
	}
	res, err := remove(x.r.Context(), DeleteRequest{Ref: x.ref, AcceptsIncomplete: x.async})
	if err != nil {
		return err
	}
	return x.sendResult(res, resultBody{})
}

func (x *exchange) poll() error {
	progress, err := x.provider.LastOperation(x.r.Context(), PollRequest{Ref: x.ref, Operation: x.query.Get("operation")})
	if err != nil {
		return err
	}
	switch progress.State {
	case StateInProgress, StateSucceeded, StateFailed:
		body := reportBody{State: progress.State, Description: progress.Description}
		return x.send(http.StatusOK, progress.RetryAfter, body.with(x.readable().damage(progress.Damage)))
	}
	return fmt.Errorf("the provider reported the unknown state %q", progress.State)
}

func (x *exchange) fetchInstance() error {
	fetcher, ok := x.provider.(InstanceFetcher)
	if !ok {
		return Errorf(Refused, "this broker's instances cannot be fetched") // A 404 would say that the instance is missing.
	}
	instance, err := fetcher.FetchInstance(x.r.Context(), x.ref)
	if err != nil {
		return err
	}
	instance = x.readable().fetched(instance)
	return x.send(http.StatusOK, 0, resultBody{
		ServiceID:    instance.ServiceID,
		PlanID:       instance.PlanID,
		DashboardURL: instance.DashboardURL,
		Maintenance:  MaintenanceInfo{Version: instance.MaintenanceVersion},
		Parameters:   instance.Parameters,
		Metadata:     instance.Metadata,
	})
}

func (x *exchange) fetchBinding() error {
	fetcher, ok := x.provider.(BindingFetcher)
	if !ok {
		return Errorf(Refused, "this broker's bindings cannot be fetched")
	}
	binding, err := fetcher.FetchBinding(x.r.Context(), x.ref)
	if err != nil {
		return err
	}
	return x.sendBinding(http.StatusOK, 0, binding)
}

func require(field, value string) error {
	if value == "" {
		return Errorf(Refused, "%s is required", field)
	}
	return nil
}

// readBody reads the body of a change, and takes the service and plan from it.
func (x *exchange) readBody() (requestBody, error) {
	data, err := io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, maxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return requestBody{}, &Error{
			Kind:        Refused,
			Status:      http.StatusRequestEntityTooLarge,
			Description: "the body is larger than the limit of " + formatSize(maxBodyBytes),
		}
	} else if err != nil {
		return requestBody{}, Errorf(Unreachable, "the body did not arrive whole")
	}
	data = text.Decode(data)
	var body requestBody
	if err := json.Unmarshal(data, &body); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return requestBody{}, Errorf(Refused, "the body %v", syntaxError(data, syntax))
		}
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
			return requestBody{}, Errorf(Refused, "%s must not be a JSON %s", mistyped.Field, mistyped.Value)
		}
		return requestBody{}, Errorf(Refused, "the body must be a JSON object")
	}
	x.ref.ServiceID, x.ref.PlanID = body.ServiceID, body.PlanID
	err = body.normalize()
	return body, err
}
