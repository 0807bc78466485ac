// Package library tests Chandler as a program that embeds it does. The tests take turns on a
// cluster, each with its own call of Start.
package library

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/chandler-catalog/chandler"
	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/examples/nats"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// embedded is one call of Start.
type embedded struct {
	log *harness.Log
	// stop ends the call, and fails the test unless it returns nil.
	stop func()
}

// start runs Chandler until the test ends, with a logger that takes every level there is.
func start(t *testing.T, c *harness.Cluster, opts chandler.Options) embedded {
	return startAs(t, c, c.Config, opts)
}

// startAs is like start, with the access that config gives.
func startAs(t *testing.T, c *harness.Cluster, config *rest.Config, opts chandler.Options) embedded {
	log := c.NewLog()
	opts.Logger = logr.FromSlogHandler(slog.NewJSONHandler(log, &slog.HandlerOptions{Level: slog.Level(math.MinInt32)}))
	ctx, cancel := context.WithCancel(logr.NewContext(t.Context(), opts.Logger))
	ended := make(chan error, 1)
	go func() { ended <- chandler.Start(ctx, config, opts) }()
	stop := sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-ended:
			if err != nil {
				t.Errorf("Start returned %v, want nil", err)
			}
		case <-time.After(harness.Timeout):
			t.Error("Start did not return after its context ended")
		}
	})
	t.Cleanup(stop)
	return embedded{log: log, stop: stop}
}

func startNATS(e *harness.Env) *nats.Provider {
	e.T.Helper()
	provider, err := nats.Start(0)
	e.Must(err)
	e.T.Cleanup(func() { e.Must(provider.Close()) })
	return provider
}

// orderNATS registers the provider named "nats" and creates an instance at it.
func orderNATS(e *harness.Env) *v1.ServiceInstance {
	e.T.Helper()
	broker := &v1.ServiceBroker{
		ObjectMeta: metav1.ObjectMeta{Namespace: chandler.DefaultGlobalNamespace, Name: e.Namespace + "-nats"},
		Spec:       v1.ServiceBrokerSpec{Provider: "nats"},
	}
	instance := e.Instance("events")
	instance.Spec.Class, instance.Spec.Broker = "nats", &v1.Reference{Name: broker.Name}
	e.Create(broker, instance)
	return instance
}
