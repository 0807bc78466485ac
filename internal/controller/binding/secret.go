package binding

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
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

// source returns what the Secret is rendered from.
func (w *work) source(reply osb.Binding) credentials.Source {
	rec := w.Record
	source := credentials.Source{
		Reply: reply, Binding: w.Name.Name, Instance: rec.Instance.Name.Name, InstanceID: rec.Instance.ID,
		Broker: rec.Broker.Name, Class: rec.Service.Name, Plan: rec.Plan.Name,
	}
	if current := rec.Find(record.Current); current != nil && w.replies != nil {
		source.Inherited = w.replies.inherited(rec.ID(current))
	}
	if w.offer.Class != nil {
		source.Tags = w.offer.Class.Spec.Tags
	}
	return source
}

// checkTemplates keeps a binding from asking for credentials that it could not deliver.
func (w *work) checkTemplates() *condition.Problem {
	if err := credentials.Check(w.binding.Spec.Secret.Template); err != nil {
		return condition.Stall(condition.RenderFailed, "%v", err)
	}
	return nil
}

// describeSecret fills in the status of a binding that has a Secret.
func (w *work) describeSecret(result *reconciler.Result, c children) {
	status, secret := &w.binding.Status, c.secret.Current()
	if refused := c.secret.RefusedName(); refused != nil {
		result.Problem, result.InEffect = condition.Worst(refused, result.Problem), false
	}
	if !c.secret.Moving() {
		status.Binding, status.SecretUID, status.SecretType = &v1.LocalReference{Name: secret.Name}, secret.UID, string(secret.Type)
	}
	untold := slices.ContainsFunc(c.restarts, func(r *child.Restart) bool { return !r.Told() })
	if c.secret.UpToDate() && (!untold || status.SecretRevision == "") {
		status.SecretRevision = w.owner().Revision(secret)
	}
}

// ownerOfSecret wakes the owner of a changed Secret. It sees the Secret from before an edit too.
func ownerOfSecret(_ context.Context, secret client.Object) []reconcile.Request {
	if name, ok := ownership.OwnerOf(secret); ok {
		return []reconcile.Request{{NamespacedName: name}}
	}
	return nil
}

// wakeRivals wakes the bindings that ask for a Secret's name, once its holder lets go of it.
func wakeRivals(loop *reconciler.Reconciler) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	wake := func(ctx context.Context, before *v1.ServiceBinding, q queue) {
		if held := before.Status.Binding; held != nil {
			for _, request := range loop.Requests(ctx, kube.SecretKey(types.NamespacedName{Namespace: before.Namespace, Name: held.Name})) {
				q.Add(request)
			}
		}
	}
	return handler.Funcs{
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			before, after := e.ObjectOld.(*v1.ServiceBinding), e.ObjectNew.(*v1.ServiceBinding)
			if before.Status.SecretUID != after.Status.SecretUID {
				wake(ctx, before, q)
			}
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { wake(ctx, e.Object.(*v1.ServiceBinding), q) },
	}
}
