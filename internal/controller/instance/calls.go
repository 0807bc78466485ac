package instance

import (
	"context"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// Send implements reconciler.Calls.
func (w *work) Send(ctx context.Context, provider osb.Provider, rec record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	ref := osb.Ref{InstanceID: call.ID, ServiceID: call.ServiceID, PlanID: call.Plan.ID}
	switch call.Action {
	case record.Create:
		return w.outcomeOf(provider.Provision(ctx, osb.ProvisionRequest{
			Ref: ref, Parameters: w.toSend.JSON(), Context: w.context().JSON(), MaintenanceVersion: call.Request.Maintenance,
			OrganizationGUID: w.context().ClusterID, SpaceGUID: string(w.namespace.UID), AcceptsIncomplete: true,
		}))
	case record.Update:
		return w.update(ctx, provider, ref, rec, call)
	case record.Delete:
		result, err := provider.Deprovision(ctx, osb.DeleteRequest{Ref: ref, AcceptsIncomplete: true})
		return lifecycle.Outcome{Result: result}, err
	case record.Poll:
		return reconciler.Poll(ctx, provider, ref, call)
	default:
		return w.fetch(ctx, provider, ref, rec)
	}
}

func (w *work) outcomeOf(result osb.InstanceResult, err error) (lifecycle.Outcome, error) {
	return lifecycle.Outcome{Result: reconciler.WithWarning(result.Result, w.schemaWarning), Dashboard: result.DashboardURL, Metadata: result.Metadata}, err
}

func (w *work) update(ctx context.Context, provider osb.Provider, ref osb.Ref, rec record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	updater, ok := provider.(osb.Updater)
	if !ok {
		return lifecycle.Outcome{}, osb.Errorf(osb.Refused, "the provider does not update instances")
	}
	sent := rec.Find(record.Current).Sent
	update := osb.UpdateRequest{
		Ref: ref, Parameters: w.toSend.JSON(), Context: w.context().JSON(), AcceptsIncomplete: true,
		PreviousPlanID: rec.Plan.ID, PreviousMaintenanceVersion: sent.Maintenance,
	}
	if call.SendParameters && len(w.parameters.Values) == 0 && sent.Parameters.Sum != "" {
		// The last parameter was removed. Leaving the field out would mean "no change".
		update.Parameters = json.RawMessage("{}")
	}
	if call.SendMaintenance {
		update.MaintenanceVersion = call.Request.Maintenance
	}
	return w.outcomeOf(updater.Update(ctx, update))
}

// fetch gets the instance from the broker, and lists how it differs from what was sent.
func (w *work) fetch(ctx context.Context, provider osb.Provider, ref osb.Ref, rec record.Record) (lifecycle.Outcome, error) {
	fetcher, ok := provider.(osb.InstanceFetcher)
	if !ok {
		return lifecycle.Outcome{}, osb.Errorf(osb.Refused, "the provider does not describe instances")
	}
	found, err := fetcher.FetchInstance(ctx, ref)
	out := lifecycle.Outcome{Dashboard: found.DashboardURL, Metadata: found.Metadata, Maintenance: found.MaintenanceVersion}
	// If the broker gave its plans new ids, another id is no sign of drift.
	if found.PlanID != "" && found.PlanID != ref.PlanID && w.refs.Republished == nil {
		const longestID = 1024
		out.Drift, out.DriftPlan = append(out.Drift, "the plan"), text.Clean(found.PlanID, longestID)
	}
	if rec.Main().Sent.Parameters.Sum == w.req.Fingerprinter().Of(w.parameters.Values).Sum {
		const most, longest = 8, 128
		differences := w.parameters.Differences(found.Parameters)
		for _, pointer := range differences[:min(len(differences), most)] {
			out.Drift = append(out.Drift, "parameter "+text.Clean(pointer, longest))
		}
	}
	return out, err
}

// StoreReply implements reconciler.Calls. Everything worth keeping of an instance's reply goes in the record.
func (*work) StoreReply(context.Context, record.Record, lifecycle.Call, *lifecycle.Outcome) error {
	return nil
}

// Secrets implements reconciler.Calls.
func (w *work) Secrets() []string { return w.parameters.Secrets }

// context returns the context of a provision or an update.
func (w *work) context() reconciler.Context {
	c := w.req.Context(w.req.Record)
	c.InstanceName = w.instance.Name
	if b := w.refs.Broker; b != nil {
		c.NamespaceAnnotations = matchingAnnotations(w.namespace.Annotations, b.Spec.ContextAnnotations)
		c.InstanceAnnotations = matchingAnnotations(w.instance.Annotations, b.Spec.ContextAnnotations)
	}
	return c
}

// matchingAnnotations returns the annotations that match a pattern. It leaves out Chandler's own, which
// change with every call, and kubectl's, which holds the parameters.
func matchingAnnotations(annotations map[string]string, patterns []string) map[string]string {
	matching := map[string]string{}
	for name, value := range annotations {
		if catalog.MatchAny(patterns, name) && !strings.HasPrefix(name, v1.GroupVersion.Group+"/") && name != corev1.LastAppliedConfigAnnotation {
			matching[name] = value
		}
	}
	return matching
}
