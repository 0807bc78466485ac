// Package kube is the access to Kubernetes that the broker, instance and binding controllers share:
// caches, indexes, writes and events.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/controller/shard"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/internal/timing"
)

// Cluster holds the clients and caches, and the settings that identify this installation.
type Cluster struct {
	// Client reads from the cache. That holds Chandler's kinds, namespaces, receipts and the
	// bindings' own Secrets, and no other Secret or ConfigMap. Lists and watches show large objects
	// [Trimmed]. Get reads those from the API server, within the Budget, unless deep copies are disabled.
	Client client.Client
	// APIReader reads from the API server, within the Budget.
	APIReader client.Reader
	// Cache backs Client, for watches.
	Cache cache.Cache
	// MetadataCache caches the names, versions and finalizers of all other Secrets and ConfigMaps, and a summary of each workload.
	MetadataCache cache.Cache
	Events        *Events
	Budget        limits.Budget

	// ID identifies the cluster in records and to brokers.
	ID              string
	GlobalNamespace string
	// Shard says which brokers this process is responsible for.
	Shard *shard.Shard
	// FingerprintKey is the key for the fingerprints of parameters and the seals of replies.
	FingerprintKey []byte
	// Speedup is set only by tests.
	Speedup timing.Speedup

	// Brokers, Instances and Bindings add objects to the queues of the three controllers.
	Brokers, Instances, Bindings *limits.Enqueuer

	indexes struct{ classes, plans, instances, bindings toolscache.Indexer }
	// users holds, for each Key, the instance or binding that Used last found under it.
	users sync.Map
}

// CacheOptions limits the manager's cache to what is Chandler's own. It also adds to cfg the
// transport that [ListInPages] needs, so the manager must be built from that cfg.
func CacheOptions(cfg *rest.Config, globalNamespace string) (cache.Options, error) {
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return pageLimiter{next} })
	shrink := shrinker(globalNamespace)
	return cache.Options{
		DefaultTransform: shrink.transform,
		NewInformer:      shrink.informer,
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Secret{}: {Label: labelled(ownership.Label, selection.Exists)},
			// A cache that is limited by Namespaces consults the REST mapper on every read.
			&corev1.ConfigMap{}: {
				Label: labelled(receipt.Label, selection.Exists),
				Field: fields.OneTermEqualSelector("metadata.namespace", globalNamespace),
			},
		},
	}, nil
}

// New returns the Cluster of a manager that was made with [CacheOptions].
func New(ctx context.Context, mgr ctrl.Manager, id, globalNamespace string) (*Cluster, error) {
	shrink := shrinker(globalNamespace)
	metadata, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultTransform: shrink.transform, NewInformer: shrink.informer,
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Secret{}: {Label: labelled(ownership.Label, selection.DoesNotExist)},
		},
	})
	if err != nil {
		return nil, fmt.Errorf("making the metadata cache: %w", err)
	}
	if err := mgr.Add(cacheRunner{metadata}); err != nil {
		return nil, err
	}
	live := reader{api: mgr.GetAPIReader(), global: globalNamespace, reading: semaphore.NewWeighted(parallelReads)}
	c := &Cluster{
		Client: cachedClient{mgr.GetClient(), live}, APIReader: live, Cache: mgr.GetCache(), MetadataCache: metadata,
		Events: newEvents(mgr.GetClient()), ID: id, GlobalNamespace: globalNamespace, Speedup: timing.FromContext(ctx),
		Brokers: &limits.Enqueuer{}, Instances: &limits.Enqueuer{}, Bindings: &limits.Enqueuer{},
	}
	return c, errors.Join(mgr.Add(c.Events), c.addIndexes(ctx), c.indexWorkloads(ctx), c.fillAtStart(ctx))
}

// cacheRunner makes the manager start a second cache along with its own.
type cacheRunner struct{ cache.Cache }

func (r cacheRunner) GetCache() cache.Cache { return r.Cache }

func labelled(key string, op selection.Operator) labels.Selector {
	requirement, err := labels.NewRequirement(key, op, nil)
	if err != nil {
		panic(fmt.Sprintf("label %q is a valid constant: %v", key, err))
	}
	return labels.NewSelector().Add(*requirement)
}

// Partial returns an empty metadata-only object of a kind in the core group.
func Partial(kind string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
}

// SecretMeta returns the cached metadata of any Secret, with all its finalizers.
func (c *Cluster) SecretMeta(ctx context.Context, name types.NamespacedName) (metav1.ObjectMeta, error) {
	partial := Partial("Secret")
	err := c.MetadataCache.Get(ctx, name, partial)
	if apierrors.IsNotFound(err) {
		var own corev1.Secret
		err = c.Cache.Get(ctx, name, &own)
		partial.ObjectMeta = own.ObjectMeta
	}
	if err == nil && slices.Contains(partial.Finalizers, trimMark) {
		partial = Partial("Secret")
		err = c.APIReader.Get(ctx, name, partial)
	}
	return partial.ObjectMeta, err
}

// SecretSources returns the watches that together see every Secret.
func (c *Cluster) SecretSources(h handler.EventHandler) []source.Source {
	return []source.Source{
		source.Kind[client.Object](c.MetadataCache, Partial("Secret"), h),
		source.Kind[client.Object](c.Cache, &corev1.Secret{}, h),
	}
}
