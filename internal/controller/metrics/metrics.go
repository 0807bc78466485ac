// Package metrics exports the controller's Prometheus metrics. Of all object names, only those of global brokers become
// label values, so tenants cannot multiply series.
package metrics

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	shared "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// privateLabel is the broker label that all private brokers share. No object can have this name.
const privateLabel = "(private)"

// Metrics has its own registry, so that a process may run several controllers. It is safe for concurrent use.
type Metrics struct {
	globalNamespace string
	registry        *prometheus.Registry

	calls, mitigations  *prometheus.CounterVec
	latency, operations *prometheus.HistogramVec

	mu sync.Mutex
	// labels holds the broker labels that have series.
	labels  map[string]bool
	fetched map[types.NamespacedName]time.Time
}

// New returns metrics that are exported once [Metrics.Watch] has been called.
func New(globalNamespace string) *Metrics {
	return &Metrics{
		globalNamespace: globalNamespace,
		registry:        prometheus.NewRegistry(),
		labels:          map[string]bool{},
		fetched:         map[types.NamespacedName]time.Time{},
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "chandler_broker_calls_total", Help: "Calls to brokers.",
		}, []string{"broker", "operation", "outcome"}),
		mitigations: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "chandler_mitigations_total", Help: "Failed creates for which Chandler began orphan mitigation.",
		}, []string{"broker", "kind"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "chandler_broker_call_duration_seconds", Help: "How long calls to brokers took.",
			Buckets: []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300},
		}, []string{"broker", "operation"}),
		operations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "chandler_operation_duration_seconds", Help: "Time from requesting an operation until the broker reported its end.",
			Buckets: []float64{0.1, 1, 5, 15, 60, 180, 600, 1800, 3600, 4 * 3600, 24 * 3600},
		}, []string{"broker", "operation", "outcome"}),
	}
}

// Server returns the options of a metrics server that shows these metrics beside the process's own.
func (m *Metrics) Server(address string) server.Options {
	both := promhttp.HandlerFor(prometheus.Gatherers{shared.Registry, m.registry}, promhttp.HandlerOpts{})
	return server.Options{BindAddress: address, FilterProvider: func(*rest.Config, *http.Client) (server.Filter, error) {
		return func(logr.Logger, http.Handler) (http.Handler, error) { return both, nil }, nil
	}}
}

func (m *Metrics) label(broker types.NamespacedName) string {
	if broker.Namespace != m.globalNamespace {
		return privateLabel
	}
	return broker.Name
}

// record updates a broker's series, and notes its label so that keepOnly can delete them later.
func (m *Metrics) record(broker types.NamespacedName, change func(label string)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	label := m.label(broker)
	m.labels[label] = true
	change(label)
}

// Called counts a call to a broker. The operation must come from a fixed set.
func (m *Metrics) Called(broker types.NamespacedName, operation string, took time.Duration, err error) {
	outcome := "ok"
	if err != nil {
		outcome = strings.ReplaceAll(osb.KindOf(err).String(), " ", "_")
	}
	m.record(broker, func(label string) {
		m.calls.WithLabelValues(label, operation, outcome).Inc()
		m.latency.WithLabelValues(label, operation).Observe(took.Seconds())
	})
}

// Ended records the duration of an operation that the broker has finished.
func (m *Metrics) Ended(broker types.NamespacedName, operation string, took time.Duration, state osb.State) {
	m.record(broker, func(label string) {
		m.operations.WithLabelValues(label, operation, string(state)).Observe(took.Seconds())
	})
}

// Mitigated counts a failed create for which orphan mitigation has begun.
func (m *Metrics) Mitigated(broker types.NamespacedName, kind record.Kind) {
	m.record(broker, func(label string) { m.mitigations.WithLabelValues(label, string(kind)).Inc() })
}

// CatalogFresh notes that a broker's stored catalog is known to be current.
func (m *Metrics) CatalogFresh(broker types.NamespacedName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fetched[broker] = time.Now()
}

// Forget drops a broker's fetch time. Its series are deleted at scrape time, because a late call could recreate them.
func (m *Metrics) Forget(broker types.NamespacedName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.fetched, broker)
}

// keepOnly deletes the series of all other brokers. It initializes the mitigation counters of these brokers to zero, because
// Prometheus cannot detect an increase in a series' first sample.
func (m *Metrics) keepOnly(labels map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for label := range m.labels {
		if !labels[label] {
			delete(m.labels, label)
			for _, vec := range m.vectors() {
				vec.DeletePartialMatch(prometheus.Labels{"broker": label})
			}
		}
	}
	for label := range labels {
		m.labels[label] = true
		m.mitigations.WithLabelValues(label, string(record.Instance))
		m.mitigations.WithLabelValues(label, string(record.Binding))
	}
}

func (m *Metrics) vectors() []*prometheus.MetricVec {
	return []*prometheus.MetricVec{m.calls.MetricVec, m.mitigations.MetricVec, m.latency.MetricVec, m.operations.MetricVec}
}
