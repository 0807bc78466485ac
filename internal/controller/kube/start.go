package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// Workloads returns an empty metadata-only object of each kind that a binding can restart.
func Workloads() []client.Object {
	var workloads []client.Object
	for _, kind := range []v1.WorkloadKind{v1.WorkloadDeployment, v1.WorkloadStatefulSet, v1.WorkloadDaemonSet} {
		workloads = append(workloads, &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: string(kind)}})
	}
	return workloads
}

// fillAtStart asks for the kinds that have no index. The caches would otherwise list them only
// once the loops start, which is after the probe has said ready and the lease is won.
func (c *Cluster) fillAtStart(ctx context.Context) error {
	for from, kinds := range map[cache.Cache][]client.Object{
		c.Cache:         {&v1.ServiceBroker{}, &corev1.Namespace{}, &corev1.Secret{}},
		c.MetadataCache: append(Workloads(), Partial("Secret"), Partial("ConfigMap")),
	} {
		for _, kind := range kinds {
			if _, err := from.GetInformer(ctx, kind); err != nil {
				return fmt.Errorf("watching %T: %w", kind, err)
			}
		}
	}
	return nil
}

// WaitForCacheSync waits for both caches, and reports false if ctx ends first.
func (c *Cluster) WaitForCacheSync(ctx context.Context) bool {
	return c.Cache.WaitForCacheSync(ctx) && c.MetadataCache.WaitForCacheSync(ctx)
}

// SkipInitialList keeps the objects that are there at the start from a handler that only wakes others.
// A loop begins by reconciling all of its own kind, and does no work until each handler has caught up.
func SkipInitialList(h handler.EventHandler) handler.EventHandler { return skipInitialList{h} }

type skipInitialList struct{ handler.EventHandler }

func (h skipInitialList) Create(ctx context.Context, e event.CreateEvent, q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	if !e.IsInInitialList {
		h.EventHandler.Create(ctx, e, q)
	}
}

// EnqueueRelated returns a handler that wakes the objects which a change concerns.
func EnqueueRelated(concerned handler.MapFunc) handler.EventHandler {
	return SkipInitialList(handler.EnqueueRequestsFromMapFunc(concerned))
}
