// Package binding is the reconciler.Handler for ServiceBindings. Start reading at [handler.Reconcile].
package binding

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/control"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/workload"
	"github.com/chandler-catalog/chandler/osb"
)

// Setup adds the binding controller to a manager. controls are the program's own control functions,
// which run after Chandler's and use controlClient.
func Setup(mgr ctrl.Manager, deps reconciler.Dependencies, controls []control.Factory, controlClient client.Client) error {
	api, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	h := &handler{
		cluster: deps.Cluster, replyStore: newReplyStore(deps.Cluster), watches: child.NewWatches(deps.Cluster, api),
		controls: controls, controlClient: controlClient,
	}
	r := reconciler.New(deps, record.Binding, deps.Cluster.Bindings, h)
	b := r.Builder(mgr).
		Watches(&v1.ServiceInstance{}, r.EnqueueDependents(kube.InstanceKey), builder.WithPredicates(parentChanged)).
		Watches(&v1.ServiceBinding{}, enqueueSecretWaiters(r)).
		Watches(&corev1.Secret{}, kube.EnqueueRelated(forOwnedSecret))
	for _, kind := range workload.Kinds {
		b = b.WatchesRawSource(source.Kind(deps.Cluster.MetadataCache, kube.NewWorkload(kind), enqueueForWorkload(deps.Cluster, r)))
	}
	for _, exposed := range h.watches.Sources() {
		b = b.WatchesRawSource(exposed)
	}
	return b.Complete(r)
}

type handler struct {
	cluster       *kube.Cluster
	replyStore    *replyStore
	watches       *child.Watches
	controls      []control.Factory
	controlClient client.Client
}

func (*handler) NewObject() client.Object { return &v1.ServiceBinding{} }

// work holds what one reconcile of one binding has looked up so far.
type work struct {
	handler    *handler
	cluster    *kube.Cluster
	req        *reconciler.Request
	binding    *v1.ServiceBinding
	namespace  *corev1.Namespace
	parent     parent
	refs       reconciler.CatalogRefs
	parameters parameters.Set
	// replies are the stored replies, and lastReply is what the last call returned.
	replies   *replies
	lastReply osb.Binding
	// drain is set if the overlap waits only for old pods to go.
	drain drain
}

// Reconcile implements reconciler.Handler.
func (h *handler) Reconcile(ctx context.Context, req *reconciler.Request) (result reconciler.Result, err error) {
	w := &work{handler: h, cluster: h.cluster, req: req, binding: req.Object.(*v1.ServiceBinding)}
	if w.namespace, err = req.Namespace(ctx); err != nil {
		return result, err
	}
	if w.parent, err = w.findParent(ctx); err != nil {
		return result, err
	}
	refused, err := w.checkRecord(ctx)
	if err != nil {
		return result, err
	}
	if req.Deleting() {
		if result, handled, err := w.deleteWithoutUnbind(ctx, refused != nil); handled || err != nil {
			return result, err
		}
	} else if refused != nil {
		return reconciler.Blocked(refused), nil
	}

	in, err := w.input(ctx)
	if err != nil {
		// The Secret has not changed, so the binding is as ready as before.
		result.Report.Ready = !in.Delete && condition.IsReady(w.binding.Status.CommonStatus)
		return result, err
	}
	engine, err := req.RunEngine(ctx, w.refs, in, w)

	if ids := req.Record.TakeGivenUp(); len(ids) > 0 {
		req.AddEvent(condition.LeftAtBroker, "broker %s did not delete binding %s of instance %s, and Chandler has stopped asking",
			req.Record.Broker.Name, strings.Join(ids, ", "), req.Record.Instance.ID)
	}
	req.SetCommonStatus(in.Capabilities, engine)
	w.setOldCredentials()
	result = reconciler.Result{RequeueAt: engine.RequeueAt, Report: condition.Report{Problem: engine.Problem, InEffect: engine.InEffect}}
	switch {
	case engine.Gone && err == nil:
		return w.finishUnbind(ctx)
	case in.Delete:
		return result, err
	}
	return w.deliver(ctx, result, err)
}

func (w *work) owner() child.Owner {
	return child.Owner{Cluster: w.cluster, Binding: w.binding, Retained: rules.RetainsBinding(w.binding, w.req.Record)}
}
