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
	pageSize = 500
	maxNamed = 5
)

func userLists() []client.ObjectList {
	return []client.ObjectList{&v1.ServiceInstanceList{}, &v1.ServiceBindingList{}}
}

// surelyUsed says whether any of the brokers is in use. Since letting go cannot be undone, it does
// not take the cache's no for an answer. Slots are checked before the live list, as a call that ends
// in between has written its record, and after it, for a call that began in between.
func (r *reconciler) surelyUsed(ctx context.Context, brokers ...types.NamespacedName) (bool, error) {
	for _, broker := range brokers {
		if used, err := r.Used(kube.BrokerKey(broker)); used || err != nil {
			return used, err
		}
	}
	if len(brokers) == 0 || slices.ContainsFunc(brokers, r.pool.Busy) {
		return len(brokers) > 0, nil
	}
	live, err := r.liveUse(ctx)
	return slices.ContainsFunc(brokers, func(broker types.NamespacedName) bool {
		return live[kube.BrokerKey(broker)] || r.pool.Busy(broker)
	}), err
}

// liveUse returns the keys of every instance and binding, from the API server.
func (r *reconciler) liveUse(ctx context.Context) (map[kube.Key]bool, error) {
	keys := map[kube.Key]bool{}
	return keys, r.eachLiveUser(ctx, func(user client.Object) {
		for _, key := range r.Keys(user) {
			keys[key] = true
		}
	})
}

func (r *reconciler) eachLiveUser(ctx context.Context, visit func(client.Object)) error {
	for _, empty := range userLists() {
		for next, more := "", true; more; more = next != "" {
			page := empty.DeepCopyObject().(client.ObjectList)
			// A type that has been deleted has no objects.
			if err := r.APIReader.List(ctx, page, client.Limit(pageSize), client.Continue(next)); client.IgnoreNotFound(err) != nil {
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

// nameUsers lists a broker's first few instances and bindings. It is empty when there are none.
func (r *reconciler) nameUsers(ctx context.Context, broker types.NamespacedName) (string, error) {
	var instances v1.ServiceInstanceList
	var bindings v1.ServiceBindingList
	err := errors.Join(r.List(ctx, &instances, kube.BrokerKey(broker)), r.List(ctx, &bindings, kube.BrokerKey(broker)))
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
	case len(names) > maxNamed:
		names = append(names[:maxNamed], "…")
	}
	return kind + "s " + strings.Join(names, ", ")
}
