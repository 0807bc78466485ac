package packaging

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// batch is how many pairs are ordered before each change of leader, and again after it.
const batch = 10

func TestTwoReplicasFromThePlainManifestsLoseAndDuplicateNothing(t *testing.T) {
	e := emptyCluster(t)
	manifests := plainManifests(e)
	e.Run("", e.ControlPlane.Kubectl, "apply", "--server-side", "--filename", manifests).OK()
	e.Kubectl("wait", "crd", "--all", "--for", "condition=Established").OK()
	wantRestrictedPod(e)

	first := startPod(e)
	e.Register(e.Broker)
	e.Get(&coordinationv1.Lease{ObjectMeta: system("chandler")})
	l := &load{Env: e}
	second := startStandby(e)
	t.Logf("after SIGKILL, work resumed in %s", l.changeLeader(first.Crash))
	third := startStandby(e)
	t.Logf("after SIGTERM, work resumed in %s", l.changeLeader(func() { second.Stop(t) }))

	third.Stop(t)
	e.Run("", e.ControlPlane.Kubectl, "delete", "--filename", manifests, "--selector", "chandler.dev/uninstall!=keep", "--wait=false").OK()
	e.WaitGone(&appsv1.Deployment{ObjectMeta: system("chandler")})
	wantUntouched(e, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: global}}, e.Broker.Object, l.instances[0], l.bindings[0])
	e.Kubectl("get", "validatingadmissionpolicy,validatingadmissionpolicybinding", "deletion-protection.chandler.dev").OK()
	if going := e.Kubectl("get", "crd", "-o", "jsonpath={.items[*].metadata.deletionTimestamp}").OK(); going != "" {
		t.Errorf("uninstalling deleted types at %s", going)
	}
}

// startStandby returns once the pod's probes pass, as they must without the lease, or no rollout would end.
func startStandby(e *harness.Env) *harness.Controller {
	e.T.Helper()
	standby := startPod(e, "--health-probe-bind-address", "127.0.0.1:0")
	var server struct{ Addr string }
	e.Eventually("the probes' address", func() bool {
		lines := standby.Log.Lines("starting server", "health probe")
		return len(lines) > 0 && json.Unmarshal([]byte(lines[0]), &server) == nil
	})
	container := podSpec(e).Containers[0]
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		e.Eventually(probe.HTTPGet.Path+" to pass", func() bool {
			request, err := http.NewRequestWithContext(e.T.Context(), http.MethodGet, "http://"+server.Addr+probe.HTTPGet.Path, nil)
			e.Must(err)
			response, err := http.DefaultClient.Do(request)
			e.Must(err)
			e.Must(response.Body.Close())
			return response.StatusCode == http.StatusOK
		})
	}
	if lines := standby.Log.Lines("Starting workers"); len(lines) > 0 {
		e.T.Fatalf("the standby works beside the leader: %s", lines[0])
	}
	return standby
}

type load struct {
	*harness.Env
	instances []*v1.ServiceInstance
	bindings  []*v1.ServiceBinding
}

func (l *load) order() {
	for range batch {
		name := fmt.Sprint("pair-", len(l.instances))
		instance, binding := l.Instance(name), l.Binding(name, name)
		l.Create(instance, binding)
		l.instances, l.bindings = append(l.instances, instance), append(l.bindings, binding)
	}
}

// changeLeader stops the leader while the broker has done work that it has not yet reported, and
// returns the time from the signal to the first call for a pair that was ordered after it.
func (l *load) changeLeader(stop func()) time.Duration {
	provision, bind := l.Broker.Next(faultybroker.Provision).AfterWork().Hang(), l.Broker.Next(faultybroker.Bind).AfterWork().Hang()
	l.order()
	l.WaitReached(provision)
	l.WaitReached(bind)
	signalled := time.Now()
	stop()
	gone := time.Now()
	provision.Release()
	bind.Release()
	l.order()
	l.audit()

	// A call that the old leader sent may arrive after its end, but none for a pair ordered since.
	var resumed time.Time
	for _, instance := range l.instances[len(l.instances)-batch:] {
		if at := l.Broker.CallsFor(instance.Status.ExternalID, faultybroker.Provision)[0].Time; resumed.IsZero() || at.Before(resumed) {
			resumed = at
		}
	}
	l.T.Logf("the leader ended %s after the signal", gone.Sub(signalled).Round(time.Millisecond))
	return resumed.Sub(signalled).Round(10 * time.Millisecond)
}

func (l *load) audit() {
	for i, instance := range l.instances {
		binding := l.bindings[i]
		l.WaitReady(instance, binding)
		if held, _ := l.Broker.Instance(instance.Status.ExternalID); !held.Alive {
			l.T.Errorf("the broker does not hold instance %s", instance.Name)
		}
		if held, _ := l.Broker.Binding(binding.Status.ExternalID); !held.Alive || held.Password != l.Credentials(binding)["password"] {
			l.T.Errorf("the broker does not honour the Secret of binding %s", binding.Name)
		}
	}
	if instances, bindings := len(l.Broker.LiveInstances()), len(l.Broker.LiveBindings()); instances != len(l.instances) || bindings != len(l.bindings) {
		l.T.Errorf("the broker holds %d instances and %d bindings for %d pairs", instances, bindings, len(l.instances))
	}
}
