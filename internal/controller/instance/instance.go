// Package instance is the reconciler.Handler for ServiceInstances. Start reading at [handler.Reconcile].
package instance

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
)

// Setup adds the instance controller to a manager.
func Setup(mgr ctrl.Manager, deps reconciler.Dependencies) error {
	h := &handler{cluster: deps.Cluster, connections: deps.Connections, quota: newQuotaLedger()}
	h.reconciler = reconciler.New(deps, record.Instance, deps.Cluster.Instances, h)
	return h.reconciler.Builder(mgr).
		Watches(&corev1.ConfigMap{}, kube.EnqueueRelated(h.forReceipt)).
		Watches(&v1.ServiceBinding{}, kube.EnqueueRelated(h.forBinding)).
		Watches(&v1.ServiceInstance{}, kube.EnqueueRelated(h.forFreedQuota), builder.WithPredicates(freesQuota)).
		Complete(h.reconciler)
}

type handler struct {
	cluster     *kube.Cluster
	connections *connection.Pool
	reconciler  *reconciler.Reconciler
	quota       *quotaLedger
}

func (*handler) NewObject() client.Object { return &v1.ServiceInstance{} }

// work holds what one reconcile of one instance has looked up so far.
type work struct {
	handler   *handler
	cluster   *kube.Cluster
	req       *reconciler.Request
	instance  *v1.ServiceInstance
	namespace *corev1.Namespace
	// refs are the broker, class and plan of the record, and wantedPlan is the plan of the spec, or nil.
	refs       reconciler.CatalogRefs
	wantedPlan *v1.ServicePlan
	// parameters are all of the instance's parameters, and toSend those of the call that was last prepared.
	parameters, toSend parameters.Set
	// schemaWarning says how toSend breaks a schema that is not enforced.
	schemaWarning string
	// orphansWithReceipts are the ids of failed creates that have a receipt already.
	orphansWithReceipts []string
	// wroteReceipt is set if this reconcile has changed a receipt, which the cache may not show yet.
	wroteReceipt bool
	// receiptErr is the failure to update the receipt that the instance holds.
	receiptErr error
}

func (h *handler) newWork(req *reconciler.Request) *work {
	return &work{handler: h, cluster: h.cluster, req: req, instance: req.Object.(*v1.ServiceInstance)}
}

// Reconcile implements reconciler.Handler.
func (h *handler) Reconcile(ctx context.Context, req *reconciler.Request) (reconciler.Result, error) {
	w := h.newWork(req)
	if h.quota.observe(w.instance, req.Record) {
		h.reconciler.EnqueueAll(ctx, kube.OverQuotaKey(req.Name.Namespace))
	}
	var err error
	if w.namespace, err = req.Namespace(ctx); err != nil {
		return w.keepReady(reconciler.Result{}), err
	}
	if result, waits, err := w.writePendingReceipts(ctx); waits {
		return result, err
	}
	if problem, err := w.checkRecord(ctx); err != nil {
		return w.keepReady(reconciler.Result{}), err
	} else if problem != nil {
		return w.refuse(ctx, problem)
	}
	if req.Deleting() {
		if result, retained, err := w.retain(ctx); retained || err != nil {
			return result, err
		}
	}

	in, err := w.input(ctx)
	if err != nil {
		return w.keepReady(reconciler.Result{}), err
	}
	result, err := req.RunEngine(ctx, w.refs, in, w)

	written, writeErr := w.writeFailedIDReceipts(ctx)
	switch err = errors.Join(err, writeErr); {
	case result.Gone && !written:
		return w.keepReady(reconciler.AwaitReceipts(err)), err
	case result.Gone && err == nil:
		return w.finishDeletion(ctx)
	}
	return w.setStatus(result), errors.Join(err, w.receiptErr)
}

// keepReady leaves the Ready condition as it is, for a wait or a failure that does not affect the service.
func (w *work) keepReady(result reconciler.Result) reconciler.Result {
	result.Report.Ready = condition.IsReady(w.instance.Status.CommonStatus)
	return result
}
