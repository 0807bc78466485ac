// Package binding is the loop that keeps each ServiceBinding's credentials alive and delivered.
package binding

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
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
	"github.com/chandler-catalog/chandler/osb"
)

// Setup adds the loop to a manager. The extra functions run after Chandler's own, with live.
func Setup(mgr ctrl.Manager, shared reconciler.Dependencies, extra []control.Factory, live client.Client) error {
	api, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	b := &body{Dependencies: shared, vault: newVault(shared.Cluster), watches: child.NewWatches(shared.Cluster, api), extra: extra, live: live}
	loop := reconciler.New(shared, record.Binding, shared.Bindings, b)
	watching := loop.Builder(mgr).
		Watches(&v1.ServiceInstance{}, loop.Dependents(kube.InstanceKey), builder.WithPredicates(parentChanged)).
		Watches(&v1.ServiceBinding{}, wakeRivals(loop)).
		Watches(&corev1.Secret{}, kube.EnqueueRelated(ownerOfSecret))
	for _, workload := range kube.Workloads() {
		watching = watching.WatchesRawSource(source.Kind(shared.MetadataCache, workload, loop.Dependents(kube.WorkloadKey)))
	}
	for _, exposed := range b.watches.Sources() {
		watching = watching.WatchesRawSource(exposed)
	}
	return watching.Complete(loop)
}

type body struct {
	reconciler.Dependencies
	vault   *vault
	watches *child.Watches
	extra   []control.Factory
	live    client.Client
}

func (*body) New() client.Object { return &v1.ServiceBinding{} }

// work is one reconcile of one binding.
type work struct {
	*reconciler.Request
	body       *body
	binding    *v1.ServiceBinding
	namespace  *corev1.Namespace
	parent     parent
	offer      reconciler.CatalogRefs
	parameters parameters.Set
	replies    *replies
	// reply is what the last call returned.
	reply osb.Binding
}

func (b *body) Reconcile(ctx context.Context, s *reconciler.Request) (reconciler.Result, error) {
	w := &work{Request: s, body: b, binding: s.Object.(*v1.ServiceBinding)}
	var err error
	if w.namespace, err = w.Namespace(ctx); err != nil {
		return reconciler.Result{}, err
	}
	if w.parent, err = w.findParent(ctx); err != nil {
		return reconciler.Result{}, err
	}
	unchecked, err := w.checkRecord(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	if w.Deleting() {
		if result, left, err := w.leave(ctx, unchecked); left || err != nil {
			return result, err
		}
	} else if unchecked != nil {
		return reconciler.Blocked(unchecked), nil
	}

	in, err := w.input(ctx)
	if err != nil {
		// The Secret is left as it is, and is as good as it was.
		return reconciler.Result{Report: condition.Report{Ready: !in.Delete && condition.IsReady(w.binding.Status.CommonStatus)}}, err
	}
	verdict, err := w.Run(ctx, w.offer, in, w)
	if ids := w.Record.TakeGivenUp(); len(ids) > 0 {
		w.Note(condition.LeftAtBroker, "broker %s did not delete binding %s of instance %s, and Chandler has stopped asking",
			w.Record.Broker.Name, strings.Join(ids, ", "), w.Record.Instance.ID)
	}
	w.Describe(in.Capabilities, verdict)
	result := reconciler.Result{RequeueAt: verdict.RequeueAt, Report: condition.Report{Problem: verdict.Problem, InEffect: verdict.InEffect}}
	switch {
	case verdict.Gone && err == nil:
		return w.unbound(ctx)
	case in.Delete:
		return result, err
	}
	return w.deliver(ctx, result, err)
}

// leave lets a deleted binding go with no call, where that is what the deletion means.
func (w *work) leave(ctx context.Context, unchecked *condition.Problem) (result reconciler.Result, left bool, err error) {
	if !w.Record.Live() {
		return reconciler.Result{Release: true}, unchecked != nil, nil
	}
	ids := strings.Join(w.Record.LiveIDs(), ", ")
	going, err := w.DeletedWithItsType(ctx, w.binding)
	switch {
	case w.Abandoned():
		if result, err = w.cleanUp(ctx); result.Release {
			w.Leave(ctx, condition.Abandoned, "binding %s of instance %s stays at broker %s", ids, w.Record.Instance.ID, w.Record.Broker.Name)
		}
		return result, true, err
	case err != nil:
		return result, false, err
	case going || unchecked != nil || rules.RetainsBinding(w.binding, w.Record):
		if err := w.retain(ctx); err != nil {
			return result, true, err
		}
		w.Leave(ctx, condition.Retained, "binding %s of instance %s stays at broker %s, and its Secret stays too", ids, w.Record.Instance.ID, w.Record.Broker.Name)
		return reconciler.Result{Release: true}, true, nil
	}
	return result, false, nil
}

// retain cuts the children loose from the garbage collector, and marks the kept reply, which then
// serves as the binding's receipt.
func (w *work) retain(ctx context.Context) error {
	if err := w.owner().Disown(ctx); err != nil {
		return err
	}
	if err := w.exposure(osb.Binding{}).Disown(ctx); err != nil {
		return err
	}
	return w.body.vault.markRetained(ctx, w.owner(), w.Record.LiveIDs())
}

// unbound removes the children once nothing is left at the broker.
func (w *work) unbound(ctx context.Context) (reconciler.Result, error) {
	if w.Record.IDCount == 0 && w.Record.Instance.ID == "" || w.replies.retained() {
		// Whatever is here belongs to an earlier binding of this name.
		return reconciler.Result{Release: w.Deleting(), Report: condition.Report{Problem: w.parent.problem}}, nil
	}
	result, err := w.cleanUp(ctx)
	if result.Release && w.Deleting() {
		w.Note(condition.Unbound, "the credentials are revoked")
	} else if result.Release {
		result = reconciler.Blocked(w.parent.problem)
	}
	return result, err
}

// cleanupPoll is how often a clean-up that waits is looked at. A program's own function has no watch.
const cleanupPoll = 2 * time.Second

func (w *work) cleanUp(ctx context.Context) (reconciler.Result, error) {
	var reply osb.Binding
	if w.replies != nil {
		reply, _ = w.replies.latest()
	}
	waitingFor, err := control.Cleanup(ctx, w.withExtra(w.children(reply), reply)...)
	if waitingFor != "" {
		result := reconciler.Blocked(condition.Wait(condition.CleaningUp, "waiting for %s to be deleted; if it stays, look at its finalizers", waitingFor))
		result.RequeueAt = time.Now().Add(cleanupPoll)
		return result, err
	}
	w.binding.Status = v1.ServiceBindingStatus{ResourceStatus: w.binding.Status.ResourceStatus}
	err = w.body.vault.discard(ctx, w.owner())
	return reconciler.Result{Release: err == nil}, err
}

func (w *work) owner() child.Owner {
	return child.Owner{Cluster: w.Cluster, Binding: w.binding, Retained: rules.RetainsBinding(w.binding, w.Record)}
}

// AbandonUnread implements remote.Body. Nothing else would ever delete the private Secret.
func (b *body) AbandonUnread(ctx context.Context, obj client.Object) (bool, error) {
	return true, b.vault.discard(ctx, child.Owner{Cluster: b.Cluster, Binding: obj.(*v1.ServiceBinding)})
}

// Deleted implements remote.Tracker.
func (*body) Deleted(client.Object) {}

// Gone implements remote.Tracker. No credentials outlast their binding in memory.
func (b *body) Gone(_ context.Context, name types.NamespacedName) { b.vault.forget(name) }

// Vanished implements remote.Body. The log keeps the ids, and nothing keeps the credentials.
func (b *body) Vanished(ctx context.Context, obj client.Object, rec record.Record) (bool, error) {
	owner := child.Owner{Cluster: b.Cluster, Binding: obj.(*v1.ServiceBinding)}
	log.FromContext(ctx).Info("the binding went without its finalizer, and stays at the broker",
		"ids", rec.LiveIDs(), "instance", rec.Instance.ID, "broker", rec.Broker.Name)
	if rules.RetainsBinding(owner.Binding, rec) {
		return true, b.vault.markRetained(ctx, owner, rec.LiveIDs())
	}
	return true, b.vault.discard(ctx, owner)
}
