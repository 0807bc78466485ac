// Package rollout has a broker's catalog fetched again when the Deployment that serves the broker has replaced its pods.
//
// A fetch that starts with the upgrade itself reaches an old pod, and the next is not due for minutes. So a global broker may name
// its Deployment in an annotation, as those of the chart do.
package rollout

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
)

const (
	// deploymentAnnotation names a broker's Deployment, as NAMESPACE/NAME.
	deploymentAnnotation = "chandler.dev/deployment"
	// stateAnnotation holds pending, or the version of the Deployment for which a fetch was last requested. It is on the broker
	// so that the next leader sees a rollout that ended in between.
	stateAnnotation = "chandler.dev/rollout"
	pending         = "pending"
	// drain is how long an old pod may get requests after its Deployment has stopped counting it. The chart's serve for 5 s more.
	drain = 6 * time.Second
)

// Deployment returns the NAMESPACE/NAME of the Deployment that a broker names, if any.
func Deployment(b *v1.ServiceBroker) string { return b.Annotations[deploymentAnnotation] }

// Pending reports whether a broker's catalog may be out of date because of a rollout. Its status says so, which makes
// helm --wait and Flux wait for the new catalog.
func Pending(b *v1.ServiceBroker) bool { return b.Annotations[stateAnnotation] == pending }

// A reconciler has one worker, which alone uses its map.
type reconciler struct {
	cluster *kube.Cluster
	// drains holds, by the broker's name, each rollout that has ended and whose old pods may still serve.
	drains map[types.NamespacedName]draining
}

type draining struct {
	version string
	until   time.Time
}

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager, c *kube.Cluster) error {
	r := &reconciler{cluster: c, drains: map[types.NamespacedName]draining{}}
	// A tenant's own broker must not be a way to learn about another namespace.
	global := predicate.NewPredicateFuncs(func(b client.Object) bool { return b.GetNamespace() == c.GlobalNamespace })
	return ctrl.NewControllerManagedBy(mgr).Named("broker-rollout").
		For(&v1.ServiceBroker{}, builder.WithPredicates(global)).
		WatchesRawSource(source.Kind(c.MetadataCache, kube.NewWorkload(v1.WorkloadDeployment), kube.EnqueueRelated(r.forDeployment))).
		Complete(r)
}

// forDeployment returns the global brokers that name a changed Deployment.
func (r *reconciler) forDeployment(ctx context.Context, deployment client.Object) (requests []ctrl.Request) {
	var brokers v1.ServiceBrokerList
	// The list fails only while the manager stops.
	_ = r.cluster.Cache.List(ctx, &brokers, client.InNamespace(r.cluster.GlobalNamespace), client.UnsafeDisableDeepCopy)
	for i := range brokers.Items {
		if b := &brokers.Items[i]; Deployment(b) == client.ObjectKeyFromObject(deployment).String() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(b)})
		}
	}
	return requests
}

// Reconcile marks a broker as pending while its Deployment has a version that may not be the only one serving. Afterwards it
// requests one fetch, which also ends any back-off.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	b := &v1.ServiceBroker{}
	if err := r.cluster.Client.Get(ctx, req.NamespacedName, b); err != nil || !r.cluster.Shard.Holds(b) {
		delete(r.drains, req.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	namespace, name, _ := strings.Cut(Deployment(b), "/")
	deployment, err := r.cluster.Workload(ctx, namespace, v1.Workload{Kind: v1.WorkloadDeployment, LocalReference: v1.LocalReference{Name: name}})
	switch {
	case apierrors.IsNotFound(err):
		return ctrl.Result{}, r.setState(ctx, b, "")
	case err != nil || b.Annotations[stateAnnotation] == deployment.Version:
		return ctrl.Result{}, err
	case !deployment.Replaced:
		return ctrl.Result{}, r.setState(ctx, b, pending)
	}
	if r.drains[req.NamespacedName].version != deployment.Version {
		r.drains[req.NamespacedName] = draining{deployment.Version, time.Now().Add(drain)}
	}
	if wait := time.Until(r.drains[req.NamespacedName].until); wait > 0 {
		if err := r.setState(ctx, b, pending); err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	return ctrl.Result{}, r.setState(ctx, b, deployment.Version)
}

// setState writes the state, or removes it if it is empty. A version is written together with the request for a fetch.
func (r *reconciler) setState(ctx context.Context, b *v1.ServiceBroker, state string) error {
	if b.Annotations[stateAnnotation] == state {
		return nil
	}
	before := b.DeepCopy()
	switch state {
	case "":
		delete(b.Annotations, stateAnnotation)
	case pending:
		b.Annotations[stateAnnotation] = state
	default:
		b.Annotations[stateAnnotation], b.Annotations[v1.RetryAnnotation] = state, state
	}
	return client.IgnoreNotFound(r.cluster.Client.Patch(ctx, b, client.MergeFrom(before)))
}
