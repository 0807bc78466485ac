// Package disruption stops, restores and takes apart what the controller stands on.
package disruption

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A scene is one test's controller, namespace and broker.
type scene struct {
	*harness.Env
	controller *harness.Controller
}

// inTurn starts a cluster, and returns a function that runs one test at a time on it.
func inTurn(t *testing.T) func(name string, test func(scene)) {
	t.Parallel()
	c := harness.StartCluster(t)
	return func(name string, test func(scene)) {
		t.Run(name, func(t *testing.T) {
			controller := c.StartController(t)
			test(scene{c.New(t), controller})
		})
	}
}

// pair returns a ready instance and a ready binding to it, whose parameters are fingerprinted.
func (s scene) pair(name string) (*v1.ServiceInstance, *v1.ServiceBinding) {
	s.T.Helper()
	instance, binding := s.Instance(name), s.Binding(name, name)
	from := []v1.ParameterSource{{SecretKeyRef: harness.Key(name+"-admin", "password"), Path: "/password"}}
	instance.Spec.ParametersFrom, binding.Spec.ParametersFrom = from, from
	s.Create(s.Secret(name+"-admin", "password", harness.SecretPrefix+name), instance, binding)
	s.WaitReady(instance, binding)
	return instance, binding
}

// catchUp returns once a controller that has just started is past the objects that it found. It
// sends a new pair, which queues behind them, through a broker of its own.
func (s scene) catchUp(name string) {
	s.T.Helper()
	e := s.New(s.T)
	instance, binding := e.Provision(name), e.Bind(name, name)
	e.Remove(binding, instance, e.Broker.Object)
}

// wantChanges checks how many calls of each kind that changes something have reached the broker.
func (s scene) wantChanges(want map[faultybroker.Kind]int) {
	s.T.Helper()
	got := map[faultybroker.Kind]int{}
	for _, call := range s.Broker.Calls(faultybroker.Provision, faultybroker.Update, faultybroker.Deprovision, faultybroker.Bind, faultybroker.Unbind) {
		got[call.Kind]++
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.T.Fatalf("changing calls (-want +got):\n%s", diff)
	}
}

var onePairMade = map[faultybroker.Kind]int{faultybroker.Provision: 1, faultybroker.Bind: 1}

// wantWorkingSecret checks that a binding's Secret holds the password of a live binding.
func (s scene) wantWorkingSecret(binding *v1.ServiceBinding) {
	s.T.Helper()
	if held, _ := s.Broker.Binding(binding.Status.ExternalID); !held.Alive || held.Password != s.Credentials(binding)["password"] {
		s.T.Fatalf("the broker does not honour the Secret of binding %s", binding.Name)
	}
}

// removeAll deletes the objects, which must leave nothing at the broker.
func (s scene) removeAll(objects ...client.Object) {
	s.T.Helper()
	s.Remove(objects...)
	if left := s.Broker.LiveInstances(); len(left) > 0 {
		s.T.Fatalf("the broker still holds %d instances", len(left))
	}
}
