package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const (
	// pace is the time between two acts of the users.
	pace = 30 * time.Millisecond
	// maxRotations keeps a binding within the number of ids that a record holds.
	maxRotations = 5
	// keptPerBroker is how many pairs the users never delete, so that there is something to lose.
	keptPerBroker = 2
)

// A pair is an instance and a binding of one name, as their user wants them.
type pair struct {
	name   string
	broker *broker
	plan   string
	// size is the instance's parameter and role the binding's. Each change counts up from zero.
	size, role     int
	bound, deleted bool
	precious       bool
}

type act string

const (
	create act = "create"
	update act = "update"
	rotate act = "rotate"
	unbind act = "delete the binding"
	rebind act = "create the binding again"
	remove act = "delete"
)

// causes says what leads to each kind of call.
var causes = map[faultybroker.Kind]act{
	faultybroker.Provision: create, faultybroker.Update: update, faultybroker.Deprovision: remove,
	faultybroker.Bind: rotate, faultybroker.Unbind: remove, faultybroker.PollInstance: update,
	faultybroker.PollBinding: rotate, faultybroker.FetchInstance: create, faultybroker.FetchBinding: update,
}

// users create, change and delete pairs. Until stop returns, only their goroutine touches the pairs.
type users struct {
	*harness.Env
	random  *rand.Rand
	brokers []*broker
	pairs   []*pair
	acts    map[act]int
	count   atomic.Int64
	stop    func()
	// givenUp counts the instances that stalled and said to delete them.
	givenUp int

	mu sync.Mutex
	// firstReady holds the id under which each instance first said Ready.
	firstReady map[string]string
	// everBound holds the bindings that have said Ready.
	everBound map[string]bool
}

func startUsers(e *harness.Env, brokers []*broker, wanted func() []target, random *rand.Rand) *users {
	u := &users{Env: e, random: random, brokers: brokers, acts: map[act]int{}, firstReady: map[string]string{}, everBound: map[string]bool{}}
	var watching, acting sync.WaitGroup
	watching.Go(func() { u.watch(&v1.ServiceInstanceList{}) })
	watching.Go(func() { u.watch(&v1.ServiceBindingList{}) })
	ctx, cancel := context.WithCancel(e.T.Context())
	acting.Go(func() {
		for ; ctx.Err() == nil; <-time.After(pace) {
			u.step(wanted())
		}
	})
	u.stop = func() { cancel(); acting.Wait() }
	e.T.Cleanup(func() { u.stop(); watching.Wait() })
	return u
}

func (u *users) created() int { return int(u.count.Load()) }

func (u *users) watch(list client.ObjectList) {
	for ; u.T.Context().Err() == nil; <-time.After(pace) {
		w, err := u.Client.Watch(u.T.Context(), list)
		if err != nil {
			continue // The API server is restarting.
		}
		for event := range w.ResultChan() {
			u.mu.Lock()
			switch obj := event.Object.(type) {
			case *v1.ServiceInstance:
				if condition.IsReady(obj.Status.CommonStatus) && u.firstReady[obj.Name] == "" {
					u.firstReady[obj.Name] = obj.Status.ExternalID
				}
			case *v1.ServiceBinding:
				u.everBound[obj.Name] = u.everBound[obj.Name] || condition.IsReady(obj.Status.CommonStatus)
			}
			u.mu.Unlock()
		}
	}
}

// step does something at random, or half of the time what brings a call that the killer waits for.
func (u *users) step(wanted []target) {
	b := u.brokers[u.random.IntN(len(u.brokers))]
	a := []act{create, create, create, update, update, rotate, unbind, rebind, rebind, remove}[u.random.IntN(10)]
	if len(wanted) > 0 && u.random.IntN(2) == 0 {
		target := wanted[u.random.IntN(len(wanted))]
		b, a = target.broker, causes[target.kind]
	}
	// Most users wait for their credentials, which also keeps them from outrunning a slow machine.
	patient := u.random.IntN(10) > 0
	var fit []*pair
	alive, waiting := 0, 0
	u.mu.Lock()
	for _, p := range u.pairs {
		if p.broker != b || p.deleted {
			continue
		}
		if alive++; u.firstReady[p.name] == "" {
			waiting++
		}
		if (u.everBound[p.name] || !patient) && p.allows(a) {
			fit = append(fit, p)
		}
	}
	u.mu.Unlock()

	switch {
	case a != create && len(fit) > 0:
		u.do(a, fit[u.random.IntN(len(fit))])
	case a == create && waiting < 5:
		p := &pair{name: fmt.Sprintf("pair-%d", len(u.pairs)), broker: b, plan: faultybroker.SmallPlan, precious: alive < keptPerBroker}
		u.pairs = append(u.pairs, p)
		u.do(create, p)
		u.count.Add(1)
	}
}

func (p *pair) allows(a act) bool {
	switch a {
	case rotate:
		return p.bound && p.role < maxRotations
	case unbind:
		return p.bound && !p.precious
	case rebind:
		return !p.bound
	case remove:
		return !p.precious
	default:
		return true
	}
}

func (u *users) do(a act, p *pair) {
	ctx, instance, binding := u.T.Context(), u.Instance(p.name), u.Binding(p.name, p.name)
	instance.Spec.Class = p.broker.Service.Name
	patch := func(obj client.Object, format string, args ...any) {
		u.insist(func() error {
			return u.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
		})
	}
	both := []client.Object{instance, binding}
	if u.random.IntN(2) == 0 {
		slices.Reverse(both)
	}
	switch u.acts[a]++; a {
	case create:
		for _, obj := range both {
			u.insist(func() error { return client.IgnoreAlreadyExists(u.Client.Create(ctx, obj)) })
		}
		p.bound = true
	case update:
		if u.random.IntN(3) == 0 {
			p.plan = map[string]string{faultybroker.SmallPlan: faultybroker.LargePlan, faultybroker.LargePlan: faultybroker.SmallPlan}[p.plan]
		}
		p.size++
		patch(instance, `{"spec":{"plan":%q,"parameters":{"size":%d}}}`, p.plan, p.size)
	case rotate:
		p.role++
		// Every other rotation runs to its end, and the rest leave old credentials in their overlap.
		patch(binding, `{"spec":{"parameters":{"role":%d},"rotation":{"overlap":%q}}}`, p.role, []string{"1h", "1s"}[p.role%2])
	case unbind:
		u.delete(binding)
		p.bound, p.role = false, 0
	case rebind:
		// While the old binding lingers this fails, and a later act tries again.
		u.insist(func() error { return client.IgnoreAlreadyExists(u.Client.Create(ctx, u.Binding(p.name, p.name))) })
		u.insist(func() error {
			return client.IgnoreNotFound(u.Client.Get(ctx, client.ObjectKeyFromObject(binding), binding))
		})
		p.bound = binding.UID != "" && binding.DeletionTimestamp == nil
	case remove:
		for _, obj := range both {
			u.delete(obj)
		}
		p.bound, p.deleted = false, true
	}
}

// delete does not let the request overtake the first finalizer, as the API server otherwise can. A kill
// during the create that follows would leave no object to learn of it from, for any controller.
func (u *users) delete(obj client.Object) {
	u.insist(func() error {
		err := u.Client.Get(u.T.Context(), client.ObjectKeyFromObject(obj), obj)
		var seen client.Preconditions
		if len(obj.GetFinalizers()) == 0 {
			seen.ResourceVersion = new(obj.GetResourceVersion())
		}
		if err == nil {
			err = u.Client.Delete(u.T.Context(), obj, seen)
		}
		return client.IgnoreNotFound(err)
	})
}

// insist repeats a request through a restart of the API server.
func (u *users) insist(request func() error) {
	start := time.Now()
	for err := request(); err != nil && u.T.Context().Err() == nil; err = request() {
		if time.Since(start) > harness.Timeout {
			u.T.Errorf("a user's request keeps failing: %v", err)
			return
		}
		<-time.After(100 * time.Millisecond)
	}
}

// settle waits until all that is wanted is ready, and all else is gone. The one stall that a crash
// may cause is a create in doubt whose parameters have since changed, and users do as it says.
func (u *users) settle() {
	await(u.Env, "every object to be ready or gone", func() error {
		now := look(u.Env)
		for _, p := range u.pairs {
			if in := now.instances[p.name]; in != nil && !p.deleted && p.size > 0 && u.readyAs(p.name) == "" &&
				condition.Headline(in.Status.CommonStatus).Reason == string(condition.CreateUnconfirmed) {
				u.givenUp++
				u.do(remove, p)
				return errors.New("an instance was just given up")
			}
		}
		return now.restless()
	})
}

func (u *users) readyAs(name string) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.firstReady[name]
}

func (u *users) deleteEverything() {
	for _, p := range u.pairs {
		if !p.deleted {
			u.do(remove, p)
		}
	}
	await(u.Env, "every object to be gone", func() error { return look(u.Env).restless() })
}

func (u *users) report() {
	u.T.Logf("users' acts: %v; instances deleted because they stalled with %s: %d", u.acts, condition.CreateUnconfirmed, u.givenUp)
	for _, a := range []act{create, update, rotate, remove} {
		if u.acts[a] == 0 {
			u.T.Errorf("no user ever chose to %s", a)
		}
	}
}
