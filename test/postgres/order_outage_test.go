package postgres

import (
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestAnOrderWaitsForAServerThatIsDown(t *testing.T) {
	r := newServer(t)
	e := harness.Shared(t).Unregistered(t)
	config := r.file("config.yaml", "service: {name: "+e.Namespace+"}")
	broker := r.serve(nil, "--config", config, "--dsn", r.URI(r.admin, adminPassword, "postgres"))
	registration := &harness.Broker{Object: e.Broker.Object, Login: e.Broker.Login}
	registration.Object.Spec.URL = broker.url
	registration.Login.Data = map[string][]byte{"username": []byte(brokerUsername), "password": []byte(brokerPassword)}
	e.Register(registration)

	r.Stop(t)
	ended := make(chan harness.Result, 1)
	go func() {
		defer close(ended)
		ended <- e.Chandler("provision", "orders", "--class", e.Namespace, "--plan", "small", "-n", e.Namespace, "--wait")
	}()
	e.WaitReconciling(registration.Object, condition.CallsFailing, "server is down")
	instance := e.Instance("orders")
	e.WaitReconciling(instance, condition.BrokerUnavailable, "the broker is unavailable: HTTP 503", "server is down", "will retry")
	r.Start(t)

	result := <-ended
	result.OK()
	progress := strings.Join(strings.Fields(result.Stderr), " ")
	if !strings.Contains(progress, "the broker is unavailable") || strings.Contains(progress, "delet") || strings.Contains(progress, "abandon") {
		t.Errorf("--wait printed: %s", progress)
	}
	e.WaitReady(registration.Object)
	e.Remove(instance)
}
