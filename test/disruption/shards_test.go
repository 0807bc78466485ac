package disruption

import (
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/broker"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const mainShard, blueShard = "!shard", "shard=blue"

// A team orders pairs at a broker of its own.
type team struct {
	*harness.Env
	instances []*v1.ServiceInstance
	bindings  []*v1.ServiceBinding
	deleted   int
}

func (t *team) order(n int) {
	for range n {
		name := fmt.Sprint("pair-", len(t.instances))
		instance, binding := t.Instance(name), t.Binding(name, name)
		t.Create(binding, instance)
		t.instances, t.bindings = append(t.instances, instance), append(t.bindings, binding)
	}
}

func (t *team) deleteOldest() {
	t.WaitReady(t.bindings[t.deleted])
	t.Delete(t.instances[t.deleted], t.bindings[t.deleted])
	t.deleted++
}

func (t *team) label(shard string) {
	b := t.Broker.Object
	t.Edit(b, func() {
		if b.Labels = nil; shard != "" {
			b.Labels = map[string]string{"shard": shard}
		}
	})
}

func (t *team) waitServedBy(selector string) {
	t.WaitFor(t.Broker.Object, "shard "+selector, func() bool { return t.Broker.Object.Status.Shard == selector })
}

// audit finds each pair made with one call each, and those that were deleted gone with one each.
func (t *team) audit() {
	t.T.Helper()
	for i, binding := range t.bindings {
		if i < t.deleted {
			t.WaitGone(binding, t.instances[i])
			continue
		}
		t.WaitReady(t.instances[i], binding)
		if held, _ := t.Broker.Binding(binding.Status.ExternalID); !held.Alive || held.Password != t.Credentials(binding)["password"] {
			t.T.Errorf("the broker does not honour the Secret of %s", client.ObjectKeyFromObject(binding))
		}
	}
	t.WantCalls(fb.Provision, len(t.instances))
	t.WantCalls(fb.Bind, len(t.instances))
	t.WantCalls(fb.Unbind, t.deleted)
	t.WantCalls(fb.Deprovision, t.deleted)
	if instances, bindings, want := len(t.Broker.LiveInstances()), len(t.Broker.LiveBindings()), len(t.instances)-t.deleted; instances != want || bindings != want {
		t.T.Errorf("the broker holds %d instances and %d bindings, want %d of each", instances, bindings, want)
	}
}

func (t *team) callsBy(c *harness.Controller) int {
	return len(c.Log.Lines("called the broker", `"namespace":"`+t.Namespace+`"`))
}

func TestShardsSplitTheBrokersAndHandThemOver(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	main, blue := c.StartController(t, "--broker-selector", mainShard), c.StartController(t, "--broker-selector", blueShard)
	staying, moving := &team{Env: c.New(t)}, &team{Env: c.Unregistered(t)}
	moving.Broker.Object.Labels = map[string]string{"shard": "blue"}
	moving.Register(moving.Broker)

	t.Log("Each shard calls only its own broker, and one of them looks after strays.")
	stray := staying.Instance("stray")
	stray.Spec.Class = "unheard-of"
	staying.Create(stray)
	for _, team := range []*team{staying, moving} {
		team.order(3)
		team.audit()
	}
	staying.WaitStalled(stray, condition.ClassNotFound)
	if staying.callsBy(blue) > 0 || moving.callsBy(main) > 0 || moving.callsBy(blue) == 0 || len(blue.Log.Lines("unheard-of")) > 0 {
		t.Fatal("a shard did another's work")
	}

	t.Log("A binding that has nothing left at its broker finishes its deletion in the same shard.")
	secret := moving.Secret(moving.bindings[0].Name)
	moving.Edit(secret, func() { secret.Finalizers = []string{"example.com/hold"} })
	moving.deleteOldest()
	moving.WaitReconciling(moving.bindings[0], condition.CleaningUp)
	moving.WaitGone(moving.instances[0])
	main.Stop(t)
	moving.Edit(secret, func() { secret.Finalizers = nil })
	moving.audit()
	main.Start(t)

	t.Log("A broker stays with its shard until the last call has ended.")
	hung := moving.Broker.Next(fb.Bind).AfterWork().Hang()
	moving.order(1)
	moving.WaitReached(hung)
	moving.label("")
	moving.order(2)
	staying.order(3)
	staying.audit()
	if moving.Get(moving.Broker.Object); moving.Broker.Object.Status.Shard != blueShard || moving.callsBy(main) > 0 {
		t.Fatal("the broker moved during a call")
	}
	hung.Release()
	moving.waitServedBy(mainShard)
	moving.audit()

	t.Log("It moves to and fro under load, with operations running.")
	for i := range 6 {
		moving.Broker.Next(fb.Provision, fb.Bind, fb.Deprovision).Times(3).Async(fb.Async{Polls: 1})
		moving.order(4)
		moving.deleteOldest()
		moving.label([]string{"blue", ""}[i%2])
		moving.order(3)
		moving.waitServedBy([]string{blueShard, mainShard}[i%2])
	}
	moving.audit()

	t.Log("A label that no shard matches is reported.")
	moving.label("green")
	moving.order(1)
	moving.WaitStalled(moving.Broker.Object, broker.ReasonNoShard, "--broker-selector")
	moving.label("blue")
	moving.WaitReady(moving.Broker.Object)
	moving.audit()

	t.Log("A shard that dies loses its broker with its lease, and one controller can take all back.")
	blue.Crash()
	main.Stop(t)
	c.StartController(t)
	for _, team := range []*team{staying, moving} {
		team.order(1)
		team.deleteOldest()
		team.audit()
		team.waitServedBy("")
	}
}
