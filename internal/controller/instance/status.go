package instance

import (
	"fmt"
	"strings"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// setStatus fills in the status from the record, and decides whether the instance is ready.
func (w *work) setStatus(engine lifecycle.Result) reconciler.Result {
	rec, status := &w.req.Record, &w.instance.Status
	w.req.SetCommonStatus(w.refs.Capabilities(record.Instance), engine)
	status.Broker, status.Class, status.Plan, status.Metadata, status.Maintenance = nil, nil, nil, nil, nil
	if len(rec.Resources) > 0 {
		status.Broker = &v1.Reference{Namespace: rec.Broker.Namespace, Name: rec.Broker.Name}
		status.Class, status.Plan = new(rec.Service), new(rec.Plan)
	}
	status.DashboardURL = rec.Dashboard
	if m := rec.Metadata; m != nil {
		status.Metadata = &v1.InstanceMetadata{Labels: m.Labels, Attributes: m.Attributes}
	}

	result := reconciler.Result{RequeueAt: engine.RequeueAt, Report: condition.Report{Problem: engine.Problem, InEffect: engine.InEffect}}
	report, current := &result.Report, rec.Find(record.Current)
	if current == nil || w.req.Deleting() && current.DeleteSent {
		return result
	}
	if problem := w.setMaintenanceStatus(current); problem != nil && report.Problem == nil {
		report.Problem, report.InEffect = problem, false
	}
	if len(current.Drift) > 0 {
		report.Drift = fmt.Sprintf("the broker reports other values for %s. Change the spec to match, or send it again with: %s",
			strings.Join(current.Drift, ", "), w.req.Command("retry"))
	}
	switch current.Health {
	case record.Missing:
		report.Reason, report.Message = condition.InstanceMissing, "the broker does not find the service"
	case record.Unusable:
		report.Reason, report.Message = condition.InstanceUnusable, "the broker says that a failed operation left the service unusable"
	case record.Unverified:
		report.Ready, report.Reason, report.Message = true, condition.Unverified, "attached to an existing service, which the broker has not confirmed"
	default:
		report.Ready, report.Reason, report.Message = true, condition.Provisioned, "the service is ready"
	}
	return result
}

// setMaintenanceStatus shows an available upgrade, and returns a problem if the spec asks for a version that is not available.
func (w *work) setMaintenanceStatus(current *record.Resource) *condition.Problem {
	plan, recorded := w.refs.Plan, w.req.Record.Plan
	if w.wantedPlan != nil && w.wantedPlan.Spec.ID == recorded.ID {
		plan = w.wantedPlan
	}
	offered := w.refs.MaintenanceOf(plan)
	status := v1.MaintenanceStatus{Version: current.Sent.Maintenance}
	if offered.Version != status.Version {
		status.Available, status.Description = offered.Version, offered.Description
	}
	if status != (v1.MaintenanceStatus{}) {
		w.instance.Status.Maintenance = &status
	}
	switch m := w.instance.Spec.Maintenance; {
	case m == nil || m.Version == "" || m.Version == status.Version || m.Version == offered.Version:
		return nil
	case offered.Version == "":
		return condition.Stall(condition.MaintenanceUnavailable,
			"plan %q offers no maintenance version, so %q cannot be had; remove spec.maintenance", recorded.Name, m.Version)
	default:
		return condition.Stall(condition.MaintenanceUnavailable,
			"plan %q offers maintenance version %q, not %q; change or remove spec.maintenance", recorded.Name, offered.Version, m.Version)
	}
}
