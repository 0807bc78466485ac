package bench

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A burst is what it took to make some pairs ready. All but took are for one pair.
type burst struct {
	took, cpu time.Duration
	writes
}

// burst orders n pairs at once. cpu reads the controller's clock.
func (r *rig) burst(n int, cpu func() time.Duration) burst {
	r.T.Helper()
	before, cpuBefore := r.settledWrites(), cpu()
	took := r.pairs(n)
	w := r.settledWrites().since(before)
	const creates = 2
	return burst{took, (cpu() - cpuBefore) / time.Duration(n), writes{w.objects/float64(n) - creates, w.events / float64(n)}}
}

// anotherBroker registers a broker that takes this many requests at once.
func (r *rig) anotherBroker(name string, limit int32) *harness.Broker {
	r.T.Helper()
	b := r.StartBroker(name, faultybroker.Options{})
	b.Object.Spec.MaxConcurrentRequests, b.Object.Spec.Timeout = limit, harness.Duration(patience)
	r.Register(b)
	return b
}

// hang orders n instances at a new broker that never answers, and waits until the status of each says so.
func (r *rig) hang(name string, n int, limit int32) *harness.Broker {
	r.T.Helper()
	b := r.anotherBroker(name, limit)
	b.Every(faultybroker.Provision).Hang()
	r.orderUntil(r.names(n), b, hasConditions)
	return b
}

// operate orders n instances at a broker that works on them until it is released.
func (r *rig) operate(n int, at *harness.Broker) (names []client.ObjectKey, operations *faultybroker.Script) {
	r.T.Helper()
	names, operations = r.names(n), at.Next(faultybroker.Provision).Times(n).Async(faultybroker.Async{Held: true})
	r.orderUntil(names, at, hasOperation)
	return names, operations
}

// orderUntil orders instances, and waits until each shows a sign.
func (r *rig) orderUntil(names []client.ObjectKey, at *harness.Broker, until sign) {
	r.T.Helper()
	wait := r.when("serviceinstances", names, until)
	each(r, names, func(ctx context.Context, name client.ObjectKey) error {
		return r.Client.Create(ctx, r.instance(name, at))
	})
	wait()
}

// unrelatedSecrets stores this many bytes in Secrets that are nothing to do with Chandler.
func (r *rig) unrelatedSecrets(size, piece int) {
	r.T.Helper()
	content := bytes.Repeat([]byte("x"), piece)
	each(r, r.names(size/piece), func(ctx context.Context, name client.ObjectKey) error {
		meta := metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}
		return r.Client.Create(ctx, &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"content": content}})
	})
}

// importCatalog registers a broker with n plans, ten to a class, and returns the time until it is ready.
func (r *rig) importCatalog(n int) (b *harness.Broker, took time.Duration, entries int) {
	r.T.Helper()
	const perClass = 10
	var services []faultybroker.Service
	for i := range n / perClass {
		var plans []string
		for j := range perClass {
			plans = append(plans, fmt.Sprint("plan-", j))
		}
		services = append(services, faultybroker.NewService(fmt.Sprint("class-", i), plans...))
	}
	b = r.StartBroker("large", faultybroker.Options{})
	b.SetCatalog(services...)
	ready := r.when("servicebrokers", []client.ObjectKey{client.ObjectKeyFromObject(b.Object)}, isReady)
	began := time.Now()
	r.Create(b.Login, b.Object)
	return b, ready()[0].Sub(began), n + len(services)
}

// refetch returns what a fetch of an unchanged catalog writes.
func (r *rig) refetch(b *harness.Broker) writes {
	r.T.Helper()
	before := r.settledWrites()
	r.Refresh(b)
	before.objects++ // The request itself.
	return r.settledWrites().since(before)
}

// restart starts a new controller, and returns when its caches have filled.
func (r *rig) restart() {
	r.T.Helper()
	r.controller.Restart(r.T)
	// The harness's growing pauses would give the controller a head start.
	ready := func() bool {
		request, err := http.NewRequestWithContext(r.T.Context(), http.MethodGet, "http://"+r.probes+"/readyz", nil)
		r.Must(err)
		response, err := http.DefaultClient.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	for deadline := time.Now().Add(harness.Timeout); !ready(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.T.Fatal("the caches did not fill")
		}
	}
}

// quietRestart returns what a new controller writes, and changes at the broker, in going over all objects.
func (r *rig) quietRestart(pairs int) (writes, int) {
	r.T.Helper()
	before, changes := r.settledWrites(), r.changes()
	r.restart()
	r.Eventually("every object to be looked at", func() bool {
		const reconciles = "controller_runtime_reconcile_total"
		return r.scrape(http.DefaultClient, "http://"+r.metrics)[reconciles] != nil && r.gauge(reconciles) >= float64(2*pairs)
	})
	return r.settledWrites().since(before), r.changes() - changes
}
