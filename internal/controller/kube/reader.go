package kube

import (
	"context"
	"reflect"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
)

// parallelReads is how many of tenants' objects are read at once. Their sizes are unknown until they have been read.
const parallelReads = 4

// A reader reads from the API server, within the [limits.Budget].
type reader struct {
	api     client.Reader
	global  string
	reading *semaphore.Weighted
}

// Get returns a whole object. For a large one of a tenant's it may return [limits.ErrOverBudget].
func (r reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if key.Namespace == "" || key.Namespace == r.global {
		return r.api.Get(ctx, key, obj, opts...)
	}
	if err := r.reading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.reading.Release(1)
	if err := r.api.Get(ctx, key, obj, opts...); err != nil {
		return err
	}
	obj.SetManagedFields(nil)
	return limits.ReserveIfLarge(ctx, memlimit.SizeOf(obj))
}

// List returns all the objects at once, whatever limit is asked for. The large ones are trimmed.
func (r reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	selection := (&client.ListOptions{}).ApplyOptions(opts)
	all, err := ListInPages(ctx, func(ctx context.Context, paging metav1.ListOptions) (runtime.Object, error) {
		if err := r.reading.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer r.reading.Release(1)
		page, options := list.DeepCopyObject().(client.ObjectList), *selection
		options.Limit, options.Continue = paging.Limit, paging.Continue
		return page, r.api.List(ctx, page, &options)
	}, metav1.ListOptions{}, func(obj client.Object) {
		if obj.SetManagedFields(nil); !whole(obj, r.global) {
			Trim(obj)
		}
	})
	if err == nil {
		reflect.ValueOf(list).Elem().Set(reflect.ValueOf(all).Elem())
	}
	return err
}

// A cachedClient reads from the cache, and falls back to the API server for objects that the cache holds trimmed.
type cachedClient struct {
	client.Client
	live client.Reader
}

// Get reads a trimmed instance, binding or Secret from the API server, and so may return [limits.ErrOverBudget].
// With [client.UnsafeDisableDeepCopy] it returns the cached object, trimmed or not.
func (c cachedClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	err := c.Client.Get(ctx, key, obj, opts...)
	if _, broker := obj.(*v1.ServiceBroker); err != nil || broker || !Trimmed(obj) ||
		ptr.Deref((&client.GetOptions{}).ApplyOptions(opts).UnsafeDisableDeepCopy, false) {
		return err
	}
	if err := limits.Reserve(ctx); err != nil {
		return err
	}
	reflect.ValueOf(obj).Elem().SetZero()
	err = c.live.Get(ctx, key, obj)
	dropUnread(obj)
	return err
}

// Create may return [limits.ErrOverBudget] for a large Secret.
func (c cachedClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	if err := reserveToWrite(ctx, obj); err != nil {
		return err
	}
	return c.Client.Create(ctx, obj, opts...)
}

// Patch may return [limits.ErrOverBudget] for a large Secret.
func (c cachedClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	if err := reserveToWrite(ctx, obj); err != nil {
		return err
	}
	return c.Client.Patch(ctx, obj, patch, opts...)
}

// reserveToWrite exempts reply Secrets, which must be saved at once because the broker may not repeat its reply.
func reserveToWrite(ctx context.Context, obj client.Object) error {
	if secret, ok := obj.(*corev1.Secret); ok && secret.Type != replysecret.Type {
		return limits.ReserveIfLarge(ctx, memlimit.SizeOf(secret))
	}
	return nil
}
