package metrics

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/shard"
	"github.com/chandler-catalog/chandler/internal/record"
)

// rotationGrace is how long a rotation may take before it counts as overdue.
const rotationGrace = 5 * time.Minute

var (
	leaderDesc   = prometheus.NewDesc("chandler_leader", "1 on the replica that does the work, and 0 on a standby.", []string{"shard"}, nil)
	shardsDesc   = prometheus.NewDesc("chandler_shard_brokers", "Brokers by the shard that holds them, as each leader sees it.", []string{"shard"}, nil)
	objectsDesc  = prometheus.NewDesc("chandler_objects", "Brokers, instances and bindings.", []string{"kind", "state"}, nil)
	ageDesc      = prometheus.NewDesc("chandler_catalog_age_seconds", "Time since the catalog was known to be current.", []string{"broker"}, nil)
	intervalDesc = prometheus.NewDesc("chandler_catalog_refresh_interval_seconds", "How often the catalog should be fetched.", []string{"broker"}, nil)
	expiryDesc   = prometheus.NewDesc("chandler_credential_expiry_seconds", "Time until the first credentials expire.", []string{"broker", "renewal"}, nil)
)

// stateCollector counts the cached objects at each scrape, without copying them. Only a leader reports, and only on its own
// shard, so that a sum over the replicas counts nothing twice.
type stateCollector struct {
	metrics                      *Metrics
	shard                        *shard.Shard
	elected                      <-chan struct{}
	synced                       []func() bool
	brokers, instances, bindings toolscache.Store

	mu sync.Mutex
	// brokerOf caches each binding's broker, to avoid decoding its record at every scrape.
	brokerOf map[types.UID]types.NamespacedName
}

// Watch registers the collector. It exports only chandler_leader until elected is closed.
func (m *Metrics) Watch(ctx context.Context, objects cache.Informers, ownShard *shard.Shard, elected <-chan struct{}) error {
	c := &stateCollector{metrics: m, shard: ownShard, elected: elected}
	for kind, store := range map[client.Object]*toolscache.Store{
		&v1.ServiceBroker{}: &c.brokers, &v1.ServiceInstance{}: &c.instances, &v1.ServiceBinding{}: &c.bindings,
	} {
		informer, err := objects.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
		if err != nil {
			return err
		}
		stored, ok := informer.(interface{ GetStore() toolscache.Store })
		if !ok {
			return fmt.Errorf("the informer of %T has no store to count", kind)
		}
		*store, c.synced = stored.GetStore(), append(c.synced, informer.HasSynced)
	}
	return m.registry.Register(c)
}

// Describe describes nothing, since the registry has no other collector to clash with.
func (*stateCollector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c *stateCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	if !c.leading() {
		gauge(leaderDesc, 0, c.shard.Name)
		return
	}
	gauge(leaderDesc, 1, c.shard.Name)
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()

	labels, serves := c.countBrokers(now, gauge)
	instances := newStateCounts()
	for _, item := range c.instances.List() {
		instance := item.(*v1.ServiceInstance)
		broker := ptr.Deref(instance.Status.Broker, v1.Reference{})
		if serves(types.NamespacedName{Namespace: broker.Namespace, Name: broker.Name}) {
			instances[stateOf(&instance.ObjectMeta, instance.Status.CommonStatus)]++
		}
	}
	instances.report("instance", gauge)
	c.countBindings(now, labels, serves, gauge)

	c.metrics.keepOnly(labels)
	for _, vec := range c.metrics.vectors() {
		vec.Collect(out)
	}
}

func (c *stateCollector) leading() bool {
	select {
	case <-c.elected:
	default:
		return false
	}
	syncing := slices.ContainsFunc(c.synced, func(synced func() bool) bool { return !synced() })
	return !syncing && c.shard.Fence().Check() == nil
}

type gaugeFunc func(desc *prometheus.Desc, value float64, labels ...string)

// countBrokers returns the labels of the shard's brokers, and a filter for the brokers whose users this shard counts.
func (c *stateCollector) countBrokers(now time.Time, gauge gaugeFunc) (labels map[string]bool, serves func(types.NamespacedName) bool) {
	labels = map[string]bool{}
	states, ages, shards, inShard := newStateCounts(), map[string]time.Duration{}, map[string]int{}, map[types.NamespacedName]bool{}
	for _, item := range c.brokers.List() {
		b := item.(*v1.ServiceBroker)
		if b.Status.Shard != "" || c.shard.Name == "" {
			shards[b.Status.Shard]++
		}
		mine := b.Status.Shard == c.shard.Name || b.Status.Shard == "" && c.shard.IsDefault()
		if inShard[client.ObjectKeyFromObject(b)] = mine; !mine {
			continue
		}
		states[stateOf(&b.ObjectMeta, b.Status.CommonStatus)]++
		label := c.metrics.label(client.ObjectKeyFromObject(b))
		labels[label] = true
		if b.Spec.Suspend {
			continue
		}
		ages[label] = max(ages[label], now.Sub(c.metrics.freshAt(b, now)))
		if label != privateLabel && b.Spec.RefreshInterval != nil {
			gauge(intervalDesc, b.Spec.RefreshInterval.Seconds(), label)
		}
	}
	for label, age := range ages {
		gauge(ageDesc, age.Seconds(), label)
	}
	for name, n := range shards {
		gauge(shardsDesc, float64(n), name)
	}
	states.report("broker", gauge)
	return labels, func(broker types.NamespacedName) bool {
		mine, exists := inShard[broker]
		return mine || !exists && c.shard.IsDefault()
	}
}

// freshAt returns when a catalog was last known to be current. If this process has never fetched it, the time at which the
// status began to report a problem is used, so that a restart does not hide a stale catalog.
func (m *Metrics) freshAt(b *v1.ServiceBroker, now time.Time) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at, ok := m.fetched[client.ObjectKeyFromObject(b)]; ok {
		return at
	}
	switch headline := condition.Headline(b.Status.CommonStatus); {
	case b.Status.Catalog == nil:
		return b.CreationTimestamp.Time
	case headline.Type == v1.ConditionStalled || headline.Type == v1.ConditionReconciling:
		return headline.LastTransitionTime.Time
	}
	return now
}

func (c *stateCollector) countBindings(now time.Time, labels map[string]bool, serves func(types.NamespacedName) bool, gauge gaugeFunc) {
	type group struct{ broker, renewal string }
	states, first, brokerOf := newStateCounts(), map[group]time.Time{}, make(map[types.UID]types.NamespacedName, len(c.brokerOf))
	for _, item := range c.bindings.List() {
		binding := item.(*v1.ServiceBinding)
		expiry, broker := binding.Status.ExpiresAt, c.brokerOf[binding.UID]
		if expiry != nil || c.shard.MultiShard() {
			if broker.Name == "" {
				broker = types.NamespacedName(record.UseOf(binding).Broker)
			}
			brokerOf[binding.UID] = broker
		}
		if !serves(broker) {
			continue
		}
		states[stateOf(&binding.ObjectMeta, binding.Status.CommonStatus)]++
		if expiry == nil || binding.DeletionTimestamp != nil {
			continue
		}
		g := group{c.metrics.label(broker), renewal(binding.Status.NextRotation, expiry.Time, now)}
		if at, ok := first[g]; broker.Name != "" && labels[g.broker] && (!ok || expiry.Time.Before(at)) {
			first[g] = expiry.Time
		}
	}
	c.brokerOf = brokerOf
	for g, at := range first {
		gauge(expiryDesc, at.Sub(now).Seconds(), g.broker, g.renewal)
	}
	states.report("binding", gauge)
}

func renewal(next *metav1.Time, expiry, now time.Time) string {
	switch {
	case next == nil:
		return "none"
	case now.After(expiry) || now.Sub(next.Time) > rotationGrace:
		return "overdue"
	}
	return "scheduled"
}

type state string

const (
	waiting  state = "waiting"
	ready    state = "ready"
	updating state = "updating"
	stalled  state = "stalled"
	deleting state = "deleting"
)

func stateOf(object *metav1.ObjectMeta, status v1.CommonStatus) state {
	switch headline := condition.Headline(status).Type; {
	case headline == v1.ConditionStalled:
		return stalled
	case object.DeletionTimestamp != nil:
		return deleting
	case !condition.IsReady(status):
		return waiting
	case headline == v1.ConditionReconciling || status.ObservedGeneration != object.Generation:
		return updating
	}
	return ready
}

type stateCounts map[state]int

func newStateCounts() stateCounts {
	return stateCounts{waiting: 0, ready: 0, updating: 0, stalled: 0, deleting: 0}
}

func (t stateCounts) report(kind string, gauge gaugeFunc) {
	for s, n := range t {
		gauge(objectsDesc, float64(n), kind, string(s))
	}
}
