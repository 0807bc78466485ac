package actions

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// instanceSource lists one instance, and answers each watch with the next of its watchers. With none left, it refuses the connection.
type instanceSource struct {
	client.WithWatch
	listErr  error
	lists    atomic.Int32
	watchers chan watch.Interface
}

func (s *instanceSource) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	s.lists.Add(1)
	list.(*v1.ServiceInstanceList).Items = []v1.ServiceInstance{*instanceNamed("db")}
	return s.listErr
}

func (s *instanceSource) Watch(context.Context, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
	select {
	case w := <-s.watchers:
		return w, nil
	default:
		return nil, syscall.ECONNREFUSED
	}
}

func instanceNamed(name string) *v1.ServiceInstance {
	return &v1.ServiceInstance{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, ResourceVersion: "2"}}
}

func TestTheInstanceCacheServesOnlyWhatAWatchKeepsCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		source := &instanceSource{watchers: make(chan watch.Interface, 1)}
		instances := (&Client{api: source, watcher: source}).InstanceCache(ctx)
		nextWatch := func() *watch.FakeWatcher {
			w := watch.NewFake()
			source.watchers <- w
			return w
		}
		want := func(when, names string, lists int32) {
			t.Helper()
			synctest.Wait()
			summaries, err := instances.List(t.Context(), "shop")
			var got []string
			for _, summary := range summaries {
				got = append(got, summary.Name)
			}
			if err != nil || strings.Join(got, " ") != names || source.lists.Load() != lists {
				t.Fatalf("%s: got %q, %v after %d lists; want %q after %d", when, got, err, source.lists.Load(), names, lists)
			}
		}

		first := nextWatch()
		want("at first", "db", 1)
		first.Add(instanceNamed("cache"))
		want("after a create", "cache db", 1)
		second := nextWatch()
		first.Stop()
		second.Delete(instanceNamed("db"))
		want("after a delete on a renewed watch", "cache", 1)

		second.Stop()
		want("after the watch is lost", "db", 2)
		want("while no watch is possible", "db", 3)

		source.listErr = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("the user cannot list"))
		if _, err := instances.List(t.Context(), "shop"); !apierrors.IsForbidden(err) || !strings.HasPrefix(err.Error(), "you may not list") {
			t.Fatalf("without the right to list: got %v", err)
		}

		source.listErr = nil
		last := nextWatch()
		want("with the right back", "db", 5)
		cancel()
		synctest.Wait()
		if !last.IsStopped() {
			t.Error("the watch outlasts the cache's context")
		}
	})
}
