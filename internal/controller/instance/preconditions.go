package instance

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/internal/text"
)

// Prepare implements reconciler.Calls. It runs before every call, and holds the call back by returning a problem.
func (w *work) Prepare(ctx context.Context, rec record.Record, call lifecycle.Call) (*condition.Problem, error) {
	if problem, err := w.checkHolder(ctx, rec, call.ID); problem != nil || err != nil {
		return problem, err
	}
	w.schemaWarning = ""
	if call.Action == record.Create || call.SendParameters {
		if problem, err := w.req.CheckIntact(ctx, rec, call, w.instance.Spec.Parameters, w.parameters); problem != nil || err != nil {
			return problem, err
		}
	}
	switch call.Action {
	case record.Create:
		return w.prepareCreate(ctx, rec, call)
	case record.Update:
		if problem := w.prepareUpdate(rec, call); problem != nil || call.Plan.ID == rec.Plan.ID {
			return problem, nil
		}
		return w.checkOffer(ctx, rec, call.Plan)
	case record.Delete:
		return w.checkNoBindings(ctx, call.ID)
	default:
		return nil, nil
	}
}

// prepareCreate checks the preconditions of an order. checkOffer comes last, because it reserves quota.
func (w *work) prepareCreate(ctx context.Context, rec record.Record, call lifecycle.Call) (*condition.Problem, error) {
	w.toSend = w.parameters
	if problem := reconciler.CheckNotTerminating(w.namespace); problem != nil {
		return problem, nil
	}
	// A repeated create finds out how an earlier one ended, so a schema that has changed since must not block it.
	if !call.Repeat {
		if problem := w.judgeSchemaFaults(catalog.CheckParameters(w.schemas().Create, w.toSend.JSON(), w.toSend.IsSecret)); problem != nil {
			return problem, nil
		}
	}
	return w.checkOffer(ctx, rec, call.Plan)
}

// prepareUpdate checks an update, and chooses the parameters that it sends.
func (w *work) prepareUpdate(rec record.Record, call lifecycle.Call) *condition.Problem {
	if call.Plan.ID != rec.Plan.ID {
		if problem := w.checkPlanChange(rec, call.Plan); problem != nil {
			return problem
		}
	}
	if !call.SendParameters {
		w.toSend = rules.UnchangedParametersToSend(w.wantedPlan, w.parameters)
		return nil
	}
	sent := rec.Find(record.Current).Sent.Parameters
	send, changed := rules.ParametersToUpdate(w.wantedPlan, w.parameters, func(name string) bool {
		return sent.Sum == call.Request.Parameters.Sum || w.req.Fingerprinter().Includes(sent, name, w.parameters.Values[name])
	})
	if len(changed) > 0 {
		for i, name := range changed {
			changed[i] = parameters.Pointer(name)
		}
		return condition.Stall(condition.InvalidParameters,
			"plan %q does not allow %s to change once the service exists; put the old value back", call.Plan.Name, text.ShortList(changed))
	}
	w.toSend = send
	return w.judgeSchemaFaults(catalog.CheckUpdateParameters(w.schemas().Update, send.JSON(), send.IsSecret))
}

// judgeSchemaFaults returns the faults as a problem if the plan enforces its schemas, and otherwise keeps them as a warning.
func (w *work) judgeSchemaFaults(faults error) (problem *condition.Problem) {
	w.schemaWarning, problem = reconciler.JudgeSchemaFaults(w.wantedPlan, faults)
	return problem
}

// checkPlanChange returns a problem if the instance may not leave its current plan now.
func (w *work) checkPlanChange(rec record.Record, to v1.CatalogEntry) *condition.Problem {
	switch {
	case rec.Plan.ID != w.req.Record.Plan.ID:
		// An earlier call of this reconcile changed the plan, so w.refs is out of date. Saving that change starts a new reconcile.
		return condition.Wait(condition.Queued, "updating waits for the change to plan %q to be recorded", rec.Plan.Name)
	case w.refs.Plan == nil:
		return condition.Wait(condition.WaitingForCatalog,
			"plan %q is not in the catalog, so it is not known whether its instances may change plan", rec.Plan.Name)
	}
	return rules.CheckPlanChange(w.refs.Plan, to.Name)
}

// checkNoReceipt refuses to order a new, empty service under the name of an instance whose service was kept.
func (w *work) checkNoReceipt(ctx context.Context) (*condition.Problem, error) {
	var list corev1.ConfigMapList
	if err := w.cluster.List(ctx, &list, kube.InstanceKey(w.req.Name)); err != nil {
		return nil, err
	}
	kept := slices.DeleteFunc(parseReceipts(list), func(r receipt.Receipt) bool { return r.Reason == receipt.CreateFailed })
	if len(kept) == 0 {
		return nil, nil
	}
	id := slices.MinFunc(kept, func(a, b receipt.Receipt) int { return strings.Compare(a.ID, b.ID) }).ID
	return condition.Stall(condition.ReceiptExists,
		"an earlier instance of this name left service %s at its broker. To use it again, set spec.externalID to that id, or run: "+
			"chandler adopt %s -n %s. To get a new, empty one, an operator runs: chandler discard %s", id, w.instance.Name, w.instance.Namespace, id), nil
}

func (w *work) schemas() v1.PlanSchemas {
	if w.wantedPlan == nil {
		return v1.PlanSchemas{}
	}
	return w.wantedPlan.Spec.Schemas
}

func invalidParameters(err error) *condition.Problem {
	if err == nil {
		return nil
	}
	return condition.Stall(condition.InvalidParameters, "%v", err)
}
