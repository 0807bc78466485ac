package harness

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

// Broker is a faulty broker and its registration.
type Broker struct {
	*faultybroker.Broker
	// Service is what it offers at first: a class with a unique name, and the plans small and large.
	Service faultybroker.Service
	// Object and Login, in the global namespace, may be changed before [Env.Register].
	Object *v1.ServiceBroker
	Login  *corev1.Secret
	// AllowViolations lets the test pass although the broker saw a breach of the protocol.
	AllowViolations bool
}

// StartBroker starts another broker for the test, and does not register it. Assign it to
// [Env.Broker] to make it the one that instances ask for.
func (e *Env) StartBroker(suffix string, opts faultybroker.Options) *Broker {
	e.T.Helper()
	return e.startBroker(e.Namespace+"-"+suffix, opts)
}

func (e *Env) startBroker(name string, opts faultybroker.Options) *Broker {
	e.T.Helper()
	server, err := faultybroker.New(opts)
	e.Must(err)
	e.mu.Lock()
	e.brokers = append(e.brokers, server)
	e.mu.Unlock()
	b := &Broker{
		Broker:  server,
		Service: faultybroker.NewService(name, faultybroker.SmallPlan, faultybroker.LargePlan),
		Object: &v1.ServiceBroker{
			ObjectMeta: metav1.ObjectMeta{Namespace: GlobalNamespace, Name: name},
			Spec: v1.ServiceBrokerSpec{
				URL:  server.URL(),
				Auth: &v1.BrokerAuth{Basic: &v1.SecretAuth{SecretRef: v1.LocalReference{Name: name + "-login"}}},
			},
		},
		Login: e.Secret(name+"-login", "username", faultybroker.Username, "password", faultybroker.Password),
	}
	b.Login.Namespace = GlobalNamespace
	if opts.TLS {
		b.Object.Spec.TLS = &v1.BrokerTLS{CABundle: string(server.CABundle())}
	}
	b.SetCatalog(b.Service)
	e.T.Cleanup(func() { e.retire(b) })
	return b
}

func (e *Env) retire(b *Broker) {
	if !b.AllowViolations {
		for _, violation := range b.Violations() {
			e.T.Errorf("broker %s saw a breach of the protocol: %v", b.Object.Name, violation)
		}
	}
	if e.T.Failed() {
		var calls []string
		for _, call := range b.Calls() {
			calls = append(calls, fmt.Sprint(call.Time.Format("15:04:05.000 "), call))
		}
		e.T.Logf("the calls to broker %s:\n%s", b.Object.Name, tail(calls))
	}
	// A broker with no catalog would keep other tests' instances waiting for it.
	if b.Object.UID != "" && b.Object.Status.Catalog == nil {
		ctx, cancel := context.WithTimeout(context.Background(), Timeout)
		defer cancel()
		if err := e.Client.Delete(ctx, b.Object); client.IgnoreNotFound(err) != nil {
			e.T.Errorf("deleting %s: %v", describe(b.Object), err)
		}
	}
}

// Register creates a broker's login and object, and waits until it is ready.
func (e *Env) Register(b *Broker) {
	e.T.Helper()
	e.Create(b.Login, b.Object)
	e.WaitReady(b.Object)
}

// Refresh makes the controller fetch a broker's catalog now, and waits until the fetch has arrived.
// Wait for the outcome too.
func (e *Env) Refresh(b *Broker) {
	e.T.Helper()
	before := b.Count(faultybroker.Catalog)
	e.Retry(b.Object)
	e.WaitCalls(b, faultybroker.Catalog, before+1)
}

// Publish replaces the catalog of a ready broker with a different one, and waits until that is imported.
func (e *Env) Publish(b *Broker, services ...faultybroker.Service) {
	e.T.Helper()
	e.WaitReady(b.Object)
	old := b.Object.Status.Catalog.Digest
	b.SetCatalog(services...)
	e.Retry(b.Object)
	e.WaitFor(b.Object, "a new catalog", func() bool { return b.Object.Status.Catalog.Digest != old })
}

// Retry asks for an object to be tried again at once.
func (e *Env) Retry(obj client.Object) {
	e.T.Helper()
	e.Annotate(obj, v1.RetryAnnotation, time.Now().Format(time.RFC3339Nano))
}

// Classes returns the classes that mirror a broker's catalog.
func (e *Env) Classes(b *v1.ServiceBroker) []v1.ServiceClass {
	e.T.Helper()
	var list v1.ServiceClassList
	e.Must(e.Client.List(e.T.Context(), &list, client.InNamespace(b.Namespace), client.MatchingFields{"spec.broker": b.Name}))
	return list.Items
}

// Plans returns the plans that mirror a broker's catalog.
func (e *Env) Plans(b *v1.ServiceBroker) []v1.ServicePlan {
	e.T.Helper()
	var list v1.ServicePlanList
	e.Must(e.Client.List(e.T.Context(), &list, client.InNamespace(b.Namespace), client.MatchingFields{"spec.broker": b.Name}))
	return list.Items
}
