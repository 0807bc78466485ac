package binding

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlhandler "sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/workload"
)

// maxUsersInStatus is the limit of status.workloads.
const maxUsersInStatus = 32

// findUsers returns the workloads that use the binding's Secret.
func (w *work) findUsers(ctx context.Context) ([]v1.SecretUser, error) {
	found, err := w.cluster.WorkloadsUsing(ctx, types.NamespacedName{Namespace: w.binding.Namespace, Name: workload.SecretName(w.binding)})
	return workload.UsersOf(w.binding, found), err
}

// workloadsToRestart returns the workloads in spec.restart, and those that spec.restartAll adds.
func (w *work) workloadsToRestart(ctx context.Context) ([]v1.Workload, error) {
	targets := slices.Clone(w.binding.Spec.Restart)
	if !workload.RestartsAll(w.binding) {
		return targets, nil
	}
	users, err := w.findUsers(ctx)
	for _, user := range users {
		if user.Restarted && !slices.Contains(w.binding.Spec.Restart, user.Workload) {
			targets = append(targets, user.Workload)
		}
	}
	return targets, err
}

// A drain is the wait for a restarted workload's old pods to go.
type drain struct {
	// why is empty if there is nothing to wait for.
	why string
	// checkAt is when to look again. Pods are not watched, because a cluster has so many.
	checkAt time.Time
}

// findDrain looks for old pods of workloads that have finished their rollouts.
func findDrain(ctx context.Context, restarts []*child.Restart) drain {
	const minPoll, maxPoll = time.Second, 30 * time.Second
	for _, restart := range restarts {
		switch since, err := restart.Draining(ctx); {
		case apierrors.IsForbidden(err):
			// A program that embeds Chandler may have a role from before it listed pods.
			log.FromContext(ctx).Info("the overlap starts without waiting for old pods to stop, because the controller may not list pods")
			return drain{}
		case err != nil:
			return drain{"the pods of " + restart.Describe() + " cannot be listed: " + err.Error(), time.Now().Add(5 * minPoll)}
		case !since.IsZero():
			return drain{"old pods of " + restart.Describe() + " are still shutting down", time.Now().Add(min(max(time.Since(since)/10, minPoll), maxPoll))}
		}
	}
	return drain{}
}

// setWorkloadStatus lists the users of a Secret that rotates, and warns of those that a rotation would break.
// It needs status.nextRotation to be filled in.
func (w *work) setWorkloadStatus(ctx context.Context, report *condition.Report) error {
	spec, status := w.binding.Spec, &w.binding.Status
	if status.NextRotation == nil && spec.Rotation == nil && !workload.RestartsAll(w.binding) && w.req.Record.Find(record.Retired) == nil {
		status.Workloads = nil
		return nil
	}
	known := workload.Risks(w.binding, status.Workloads)
	users, err := w.findUsers(ctx)
	if err == nil {
		status.Workloads = users[:min(len(users), maxUsersInStatus)]
	}
	for _, risk := range workload.Risks(w.binding, status.Workloads) {
		if status.Warnings = append(status.Warnings, risk.String()); report.Ready {
			report.Message += "; but " + risk.Message
		}
		if !slices.Contains(known, risk) {
			w.cluster.Events.Emit(w.binding, corev1.EventTypeWarning, risk.Reason, risk.String())
		}
	}
	return err
}

// enqueueForWorkload enqueues the bindings that name a changed workload, or whose Secret it uses.
func enqueueForWorkload(c *kube.Cluster, r *reconciler.Reconciler) ctrlhandler.EventHandler {
	return kube.EnqueueRelated(func(ctx context.Context, obj client.Object) []reconcile.Request {
		requests := r.Requests(ctx, kube.WorkloadKey(client.ObjectKeyFromObject(obj)))
		summary, ok := kube.CachedSummary(obj)
		for secret := range summary.Secrets {
			requests = append(requests, r.Requests(ctx, kube.SecretKey(types.NamespacedName{Namespace: obj.GetNamespace(), Name: secret}))...)
		}
		if !ok {
			// The workload may use any Secret. The list fails only while the manager stops.
			var bindings v1.ServiceBindingList
			_ = c.Cache.List(ctx, &bindings, client.InNamespace(obj.GetNamespace()), client.UnsafeDisableDeepCopy)
			for i := range bindings.Items {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&bindings.Items[i])})
			}
		}
		return requests
	})
}
