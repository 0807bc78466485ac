package binding

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/credentials"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/osb"
)

// credentialSource returns what the user's Secret is rendered from.
func (w *work) credentialSource(reply osb.Binding) credentials.Source {
	rec := w.req.Record
	source := credentials.Source{
		Reply: reply, Binding: w.binding.Name, Instance: rec.Instance.Name.Name, InstanceID: rec.Instance.ID,
		Broker: rec.Broker.Name, Class: rec.Service.Name, Plan: rec.Plan.Name,
	}
	if current := rec.Find(record.Current); current != nil && w.replies != nil {
		stored := w.replies.find(rec.ID(current))
		source.Inherited, source.Borrowed = stored.Inherited, stored.Borrowed
	}
	if w.refs.Class != nil {
		source.Tags = w.refs.Class.Spec.Tags
	}
	return source
}

// checkTemplates keeps a binding from getting credentials that it could not put in its Secret.
func (w *work) checkTemplates() *condition.Problem {
	if err := credentials.Check(w.binding.Spec.Secret.Template); err != nil {
		return condition.Stall(condition.RenderFailed, "%v", err)
	}
	return nil
}

// setSecretStatus fills in the status of a binding that has a Secret.
func (w *work) setSecretStatus(report *condition.Report, c children) {
	status, secret := &w.binding.Status, c.secret.Current()
	if refused := c.secret.RenameProblem(); refused != nil {
		report.Problem, report.InEffect = condition.Worst(refused, report.Problem), false
	}
	if !c.secret.Renaming() {
		status.Binding, status.SecretUID, status.SecretType = &v1.LocalReference{Name: secret.Name}, secret.UID, string(secret.Type)
	}
	restartPending := slices.ContainsFunc(c.restarts, func(r *child.Restart) bool { return !r.Triggered() })
	if c.secret.UpToDate() && (!restartPending || status.SecretRevision == "") {
		status.SecretRevision = w.owner().Revision(secret)
	}
}

// forOwnedSecret returns the binding that owns a changed Secret. For an edit it is called with both versions.
func forOwnedSecret(_ context.Context, secret client.Object) []reconcile.Request {
	if name, ok := ownership.OwnerOf(secret); ok {
		return []reconcile.Request{{NamespacedName: name}}
	}
	return nil
}

// enqueueSecretWaiters enqueues the bindings that want a Secret's name, when the binding that had it gives it up.
func enqueueSecretWaiters(r *reconciler.Reconciler) ctrlhandler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	enqueue := func(ctx context.Context, before *v1.ServiceBinding, q queue) {
		if held := before.Status.Binding; held != nil {
			for _, request := range r.Requests(ctx, kube.SecretKey(types.NamespacedName{Namespace: before.Namespace, Name: held.Name})) {
				q.Add(request)
			}
		}
	}
	return ctrlhandler.Funcs{
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			before, after := e.ObjectOld.(*v1.ServiceBinding), e.ObjectNew.(*v1.ServiceBinding)
			if before.Status.SecretUID != after.Status.SecretUID {
				enqueue(ctx, before, q)
			}
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) {
			enqueue(ctx, e.Object.(*v1.ServiceBinding), q)
		},
	}
}
