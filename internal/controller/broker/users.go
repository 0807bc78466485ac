package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
)

const (
	pageSize  = 500
	maxListed = 5
)

func userLists() []client.ObjectList {
	return []client.ObjectList{&v1.ServiceInstanceList{}, &v1.ServiceBindingList{}}
}

// confirmInUse reports whether any of the brokers is in use. Removing a finalizer cannot be undone, so it asks the API
// server if the cache shows no user. It checks for calls in flight both before that list, because a call that ends in
// between has written its record, and after it, for a call that began in between.
func (r *reconciler) confirmInUse(ctx context.Context, brokers ...types.NamespacedName) (bool, error) {
	for _, broker := range brokers {
		if used, err := r.cluster.Used(kube.BrokerKey(broker)); used || err != nil {
			return used, err
		}
	}
	if len(brokers) == 0 || slices.ContainsFunc(brokers, r.pool.Busy) {
		return len(brokers) > 0, nil
	}
	usedKeys, err := r.keysInUse(ctx)
	return slices.ContainsFunc(brokers, func(broker types.NamespacedName) bool {
		return usedKeys[kube.BrokerKey(broker)] || r.pool.Busy(broker)
	}), err
}

// keysInUse returns the index keys of every instance and binding, read from the API server.
func (r *reconciler) keysInUse(ctx context.Context) (map[kube.Key]bool, error) {
	keys := map[kube.Key]bool{}
	return keys, r.eachUser(ctx, func(user client.Object) {
		for _, key := range r.cluster.Keys(user) {
			keys[key] = true
		}
	})
}

// eachUser visits every instance and binding, read from the API server in pages.
func (r *reconciler) eachUser(ctx context.Context, visit func(client.Object)) error {
	for _, empty := range userLists() {
		for next, more := "", true; more; more = next != "" {
			page := empty.DeepCopyObject().(client.ObjectList)
			// NotFound means that the CRD was deleted, so there are no objects.
			if err := r.cluster.APIReader.List(ctx, page, client.Limit(pageSize), client.Continue(next)); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("listing instances and bindings: %w", err)
			}
			err := meta.EachListItem(page, func(user runtime.Object) error {
				visit(user.(client.Object))
				return nil
			})
			if err != nil {
				return err
			}
			next = page.GetContinue()
		}
	}
	return nil
}

// listUsers lists a broker's first few instances and bindings. It is empty when there are none.
func (r *reconciler) listUsers(ctx context.Context, broker types.NamespacedName) (string, error) {
	var instances v1.ServiceInstanceList
	var bindings v1.ServiceBindingList
	err := errors.Join(r.cluster.List(ctx, &instances, kube.BrokerKey(broker)), r.cluster.List(ctx, &bindings, kube.BrokerKey(broker)))
	parts := []string{firstFew("instance", pointers(instances.Items)), firstFew("binding", pointers(bindings.Items))}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " and "), err
}

// firstFew gives no count, which would change the status with every deletion.
func firstFew[T client.Object](kind string, objects []T) string {
	names := make([]string, len(objects))
	for i, obj := range objects {
		names[i] = client.ObjectKeyFromObject(obj).String()
	}
	slices.Sort(names)
	switch {
	case len(names) == 0:
		return ""
	case len(names) == 1:
		return kind + " " + names[0]
	case len(names) > maxListed:
		names = append(names[:maxListed], "…")
	}
	return kind + "s " + strings.Join(names, ", ")
}
