package disruption

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/fingerprintkey"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestRestarts(t *testing.T) {
	run := inTurn(t)
	run("ready pairs cause no write and no changing call", restartAtRest)
	run("a lost fingerprint key causes no update", lostKey)
	run("stored waits are not shortened", storedWaits)
	run("SIGTERM saves a reply that comes in time", stopDuringCall)
	run("another cluster id stalls everything until it is claimed", otherClusterID)
	run("an instance created meanwhile is retried and never mitigated", createdWhileDown)
	run("an etcd snapshot from before the record deletes nothing", oldSnapshot)
}

// versions returns the resource version of everything in and for the scene that the controller writes.
func (s scene) versions() map[string]string {
	versions := map[string]string{}
	note := func(item runtime.Object) error {
		obj := item.(client.Object)
		versions[obj.GetName()+" "+string(obj.GetUID())] = obj.GetResourceVersion()
		return nil
	}
	for _, list := range []client.ObjectList{&v1.ServiceInstanceList{}, &v1.ServiceBindingList{}, &corev1.SecretList{}} {
		s.Must(s.Client.List(s.T.Context(), list, client.InNamespace(s.Namespace)))
		s.Must(meta.EachListItem(list, note))
	}
	s.Get(s.Broker.Object)
	s.Must(note(s.Broker.Object))
	s.Must(meta.EachListItem(&v1.ServiceClassList{Items: s.Classes(s.Broker.Object)}, note))
	s.Must(meta.EachListItem(&v1.ServicePlanList{Items: s.Plans(s.Broker.Object)}, note))
	return versions
}

func restartAtRest(s scene) {
	s.pair("orders")
	s.pair("carts")
	s.controller.Stop(s.T)
	before := s.versions()
	s.controller.Start(s.T)
	s.catchUp("later")
	s.controller.Stop(s.T)
	if diff := cmp.Diff(before, s.versions()); diff != "" {
		s.T.Errorf("resource versions (-before +after):\n%s", diff)
	}
	s.wantChanges(map[faultybroker.Kind]int{faultybroker.Provision: 2, faultybroker.Bind: 2})
}

func lostKey(s scene) {
	instance, binding := s.pair("orders")
	rec := instance.Status.Record
	s.controller.Stop(s.T)
	s.Remove(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: harness.GlobalNamespace, Name: fingerprintkey.SecretName}})
	s.controller.Start(s.T)
	s.WaitFor(instance, "a new fingerprint", func() bool { return instance.Status.Record != rec })
	s.catchUp("later")
	s.WaitReady(instance, binding)
	s.wantChanges(onePairMade)
	s.wantWorkingSecret(binding)

	admin := s.Secret("orders-admin")
	s.Edit(admin, func() { admin.Data["password"] = []byte(harness.SecretPrefix + "changed") })
	s.WaitCalls(s.Broker, faultybroker.Update, 1)
	s.WaitCalls(s.Broker, faultybroker.Bind, 2)
	s.removeAll(binding, instance)
}

func storedWaits(s scene) {
	s.Broker.Every(faultybroker.Provision).Named("refused").Reply(http.StatusBadRequest, `{}`)
	s.Broker.Every(faultybroker.Provision).Named("limited").Header("Retry-After", "3600").Reply(http.StatusTooManyRequests, `{}`)
	s.Broker.Every(faultybroker.Provision).Named("slow").Async(faultybroker.Async{Held: true, RetryAfter: "3600"})
	instances := []*v1.ServiceInstance{s.Instance("refused"), s.Instance("limited"), s.Instance("slow")}
	nextTry := func(instance *v1.ServiceInstance) time.Time {
		rec, _ := record.Decode(instance.Status.Record) // With no record yet there is no time.
		switch r := rec.Main(); {
		case r != nil && r.Backoff != nil:
			return r.Backoff.Next
		case r != nil && r.Operation != nil:
			return r.Operation.Progress.NotBefore
		}
		return time.Time{}
	}
	stored := map[string]time.Time{}
	for _, instance := range instances {
		s.Create(instance)
		s.WaitFor(instance, "a stored wait", func() bool { return time.Until(nextTry(instance)) > 0 })
		stored[instance.Name] = nextTry(instance)
	}

	s.controller.Kill()
	calls := s.Broker.Count()
	s.controller.Start(s.T)
	s.catchUp("later")
	for _, call := range s.Broker.Calls()[calls:] {
		if next := stored[call.InstanceName]; call.Time.Before(next) {
			s.T.Errorf("%s of %s came %s early", call.Kind, call.InstanceName, next.Sub(call.Time))
		}
	}
	for _, instance := range instances {
		if s.Get(instance); nextTry(instance).Before(stored[instance.Name]) {
			s.T.Errorf("the next try of %s moved from %s to %s", instance.Name, stored[instance.Name], nextTry(instance))
		}
	}
}

func stopDuringCall(s scene) {
	s.Provision("orders")
	// The reply is sent once the controller has begun to stop.
	stopping := func() int { return len(s.controller.Log.Lines("Shutdown signal received")) }
	pid := s.controller.PID()
	held := s.Broker.Next(faultybroker.Bind).AfterWork().Hook(func(faultybroker.Call) {
		if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
			s.T.Error(err)
		}
		for deadline := time.Now().Add(harness.Timeout); stopping() == 0 && time.Now().Before(deadline); {
			time.Sleep(5 * time.Millisecond)
		}
	})
	binding := s.Binding("orders", "orders")
	s.Create(binding)
	s.WaitReached(held)
	s.controller.WaitStopped(s.T)

	if s.Get(binding); stopping() == 0 || !condition.IsReady(binding.Status.CommonStatus) {
		s.T.Fatalf("the stopped controller left the binding with %v", binding.Status.Conditions)
	}
	s.wantWorkingSecret(binding)
	s.wantChanges(onePairMade)
}

func otherClusterID(s scene) {
	instance, binding := s.pair("orders")
	spare := s.Provision("spare")
	id := instance.Status.ExternalID
	s.controller.Restart(s.T, "--cluster-id", "another")
	s.WaitStalled(instance, condition.HeldElsewhere, "chandler claim")
	s.WaitStalled(binding, condition.HeldElsewhere, "chandler claim")
	s.Edit(instance, func() { instance.Spec.Plan = faultybroker.LargePlan })
	s.Annotate(instance, v1.ClaimAnnotation, "the-uid-of-another-object")
	s.WaitStalled(instance, condition.HeldElsewhere)
	s.Remove(spare)
	s.wantChanges(map[faultybroker.Kind]int{faultybroker.Provision: 2, faultybroker.Bind: 1})
	s.wantWorkingSecret(binding)

	s.Annotate(instance, v1.ClaimAnnotation, string(instance.UID))
	s.Annotate(binding, v1.ClaimAnnotation, string(binding.UID))
	s.WaitReady(instance, binding)
	s.wantWorkingSecret(binding)
	if held, _ := s.Broker.Instance(id); instance.Status.ExternalID != id || held.PlanID != s.Broker.Service.Plans[1].ID {
		s.T.Errorf("the claimed instance is %s on plan %s, want %s on the large plan", instance.Status.ExternalID, held.PlanID, id)
	}
	s.Remove(binding, instance)
	s.wantChanges(map[faultybroker.Kind]int{
		faultybroker.Provision: 2, faultybroker.Bind: 1, faultybroker.Update: 1, faultybroker.Unbind: 1, faultybroker.Deprovision: 1,
	})
}

// failEverything makes the broker answer 500 to each create and each look, and asks for quick retries.
func (s scene) failEverything() *faultybroker.Script {
	return s.Broker.Every(faultybroker.Provision, faultybroker.PollInstance, faultybroker.FetchInstance).
		Header("Retry-After", "1").Reply(http.StatusInternalServerError, `{"description":"a bad moment"}`)
}

// wantOnlyRepeats checks that every create was for one id, and that nothing was deleted.
func (s scene) wantOnlyRepeats(id string) {
	s.T.Helper()
	s.WantCalls(faultybroker.Deprovision, 0)
	for _, call := range s.Broker.Calls(faultybroker.Provision) {
		if call.InstanceID != id {
			s.T.Fatalf("a create was sent for %s, want only %s", call.InstanceID, id)
		}
	}
}

func createdWhileDown(s scene) {
	s.controller.Stop(s.T)
	outage, instance := s.failEverything(), s.Instance("orders")
	s.Create(instance)
	s.controller.Start(s.T)
	s.WaitStalled(instance, condition.BrokerError, "a bad moment", "chandler retry")
	if tries := s.Broker.Count(faultybroker.Provision); tries < 2 {
		s.T.Errorf("it stalled after %d tries", tries)
	}
	outage.Clear()
	s.WaitReady(instance)
	s.wantOnlyRepeats(instance.Status.ExternalID)
	s.removeAll(instance)
}
