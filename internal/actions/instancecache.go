package actions

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// An InstanceCache serves lists of instances from memory. It runs one reflector for each namespace that is asked
// for, so it needs no right beyond that namespace. Unlike an informer it never watches again. When a watch fails,
// or times out after 5 to 10 minutes, the list is dropped. The next reader then gets a new list or the cluster's
// error, and never stale data.
type InstanceCache struct {
	client *Client
	ctx    context.Context

	mu    sync.Mutex
	lists map[string]*cachedList
}

type cachedList struct {
	// store holds a summary of each instance, and not the whole object.
	store cache.Store
	// loaded is closed when the first list and watch requests have returned. err and watched are final from then on.
	loaded  chan struct{}
	err     error
	watched bool
}

// InstanceCache returns an empty cache, whose watches stop when ctx ends.
func (c *Client) InstanceCache(ctx context.Context) *InstanceCache {
	return &InstanceCache{client: c, ctx: logr.NewContext(ctx, logr.Discard()), lists: map[string]*cachedList{}}
}

// List returns a namespace's instances, or all if the name is empty, sorted by namespace and name.
// The caller must not change them. If ctx ends first, the list keeps loading for a later call.
func (c *InstanceCache) List(ctx context.Context, namespace string) (summaries []*InstanceSummary, err error) {
	c.mu.Lock()
	l := c.lists[namespace]
	if l == nil {
		l = &cachedList{loaded: make(chan struct{}), store: cache.NewStore(cache.MetaNamespaceKeyFunc, cache.WithTransformer(summarize))}
		c.lists[namespace] = l
		go c.run(namespace, l)
	}
	c.mu.Unlock()
	select {
	case <-l.loaded:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !l.watched {
		c.drop(namespace, l) // Nothing keeps it current, so it is served only once.
	}
	for _, item := range l.store.List() {
		summaries = append(summaries, item.(*InstanceSummary))
	}
	slices.SortFunc(summaries, func(a, b *InstanceSummary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return summaries, l.err
}

func summarize(obj any) (any, error) { return new(summaryOf(obj.(*v1.ServiceInstance))), nil }

func (c *InstanceCache) drop(namespace string, l *cachedList) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lists[namespace] == l {
		delete(c.lists, namespace)
	}
}

// listThenWatch turns off the reflector's streaming list, so that its first watch means that the store is filled.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// run fills a list, and keeps it current until its watch ends.
func (c *InstanceCache) run(namespace string, l *cachedList) {
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	listed := false
	source := listThenWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list := &v1.ServiceInstanceList{}
			instances, err := listOf[*v1.ServiceInstance](ctx, c.client, list, "instances", namespace, "")
			if err == nil && len(instances) == 0 {
				err = c.client.CheckNamespace(ctx, namespace)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			// A second watch would hide an outage: if the connection is closed, client-go returns an empty watch and no error.
			if listed {
				return nil, errors.New("the watch has ended")
			}
			listed = true
			w, err := c.client.watcher.Watch(ctx, &v1.ServiceInstanceList{}, client.InNamespace(namespace), &client.ListOptions{Raw: &options})
			if err != nil {
				stop() // The reflector would otherwise retry a refused connection for ever.
			} else {
				l.watched = true
				close(l.loaded)
			}
			return w, err
		},
	}}
	err := cache.NewReflector(source, &v1.ServiceInstance{}, l.store, 0).ListAndWatchWithContext(ctx)
	if l.watched {
		c.drop(namespace, l)
		return
	}
	if !listed {
		l.err = cmp.Or(errors.Unwrap(err), err, ctx.Err()) // The reflector wraps the list's error in its own words.
	}
	close(l.loaded)
}
