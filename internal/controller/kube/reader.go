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

// parallelReads is how many of tenants' objects are read at once. The size of one is not known until it is here.
const parallelReads = 4

// A reader reads from the API server, within the [Budget].
type reader struct {
	api     client.Reader
	global  string
	reading *semaphore.Weighted
}

// Get returns a whole object. For a large one of a tenant's it may return [ErrNoSlot].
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
	if obj.SetManagedFields(nil); memlimit.SizeOf(obj) > memlimit.Large {
		return limits.Reserve(ctx)
	}
	return nil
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

// A cachedClient reads from the cache, and hides that this holds large objects trimmed.
type cachedClient struct {
	client.Client
	live client.Reader
}

// Get reads a trimmed instance, binding or Secret live, and so may return [ErrNoSlot]. Whoever asks
// for the cache's own copy with [client.UnsafeDisableDeepCopy] gets it as it is.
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

// Create may return [ErrNoSlot] for a large Secret.
func (c cachedClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	if err := reserveToWrite(ctx, obj); err != nil {
		return err
	}
	return c.Client.Create(ctx, obj, opts...)
}

// Patch may return [ErrNoSlot] for a large Secret.
func (c cachedClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	if err := reserveToWrite(ctx, obj); err != nil {
		return err
	}
	return c.Client.Patch(ctx, obj, patch, opts...)
}

// reserveToWrite never holds up a broker's reply, which may not come again.
func reserveToWrite(ctx context.Context, obj client.Object) error {
	if secret, ok := obj.(*corev1.Secret); ok && secret.Type != replysecret.Type && memlimit.SizeOf(secret) > memlimit.Large {
		return limits.Reserve(ctx)
	}
	return nil
}
