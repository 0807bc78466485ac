package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// fillAtStart starts the informers of the kinds that have no index. They would otherwise start only with
// the controllers, which is after the readiness probe has passed and the lease is acquired.
func (c *Cluster) fillAtStart(ctx context.Context) error {
	for from, kinds := range map[cache.Cache][]client.Object{
		c.Cache:         {&v1.ServiceBroker{}, &corev1.Namespace{}, &corev1.Secret{}},
		c.MetadataCache: {Partial("Secret"), Partial("ConfigMap")},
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

// SkipInitialList hides the objects of the initial list from a handler that only enqueues other objects. A controller
// begins by reconciling all of its own kind anyway, and does not start until each handler has seen that list.
func SkipInitialList(h handler.EventHandler) handler.EventHandler { return skipInitialList{h} }

type skipInitialList struct{ handler.EventHandler }

func (h skipInitialList) Create(ctx context.Context, e event.CreateEvent, q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	if !e.IsInInitialList {
		h.EventHandler.Create(ctx, e, q)
	}
}

// EnqueueRelated returns a handler that enqueues the objects that a change affects.
func EnqueueRelated(affected handler.MapFunc) handler.EventHandler {
	return SkipInitialList(handler.EnqueueRequestsFromMapFunc(affected))
}
