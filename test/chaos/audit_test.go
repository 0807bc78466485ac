package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A view is the cluster's objects, by name.
type view struct {
	instances map[string]*v1.ServiceInstance
	bindings  map[string]*v1.ServiceBinding
	secrets   map[string]*corev1.Secret
}

func look(e *harness.Env) view {
	var (
		instances v1.ServiceInstanceList
		bindings  v1.ServiceBindingList
		secrets   corev1.SecretList
	)
	for _, list := range []client.ObjectList{&instances, &bindings, &secrets} {
		e.Must(e.Client.List(e.T.Context(), list, client.InNamespace(e.Namespace)))
	}
	return view{byName(instances.Items), byName(bindings.Items), byName(secrets.Items)}
}

func byName[T any, P interface {
	*T
	client.Object
}](items []T) map[string]P {
	named := map[string]P{}
	for i := range items {
		named[P(&items[i]).GetName()] = &items[i]
	}
	return named
}

// restless names the objects that are not simply ready.
func (v view) restless() error {
	var errs []error
	for _, in := range v.instances {
		errs = append(errs, atRest(in, in.Status.CommonStatus))
	}
	for _, b := range v.bindings {
		errs = append(errs, atRest(b, b.Status.CommonStatus))
	}
	return errors.Join(errs...)
}

func atRest(obj client.Object, status v1.CommonStatus) error {
	headline := condition.Headline(status)
	if headline.Type == v1.ConditionReady && headline.Status == metav1.ConditionTrue &&
		headline.ObservedGeneration == obj.GetGeneration() && obj.GetDeletionTimestamp() == nil {
		return nil
	}
	return fmt.Errorf("%T %s (generation %d of %d, deleted: %v) is %s, %s: %s\n\trecord: %s", obj, obj.GetName(),
		status.ObservedGeneration, obj.GetGeneration(), obj.GetDeletionTimestamp() != nil, headline.Type, headline.Reason, headline.Message,
		obj.GetAnnotations()[v1.RecordAnnotation])
}

// await waits until check succeeds, and shows its last error if it never does.
func await(e *harness.Env, what string, check func() error) {
	var err error
	defer func() {
		if err != nil {
			e.T.Log(err)
		}
	}()
	e.Eventually(what, func() bool { err = check(); return err == nil })
}

// recorded returns the ids in the annotations, which are all that a backup would keep.
func (v view) recorded() map[string]bool {
	ids := map[string]bool{}
	add := func(obj client.Object) {
		if rec, err := record.Decode(obj.GetAnnotations()[v1.RecordAnnotation]); err == nil {
			for _, id := range rec.LiveIDs() {
				ids[id] = true
			}
		}
	}
	for _, in := range v.instances {
		add(in)
	}
	for _, b := range v.bindings {
		add(b)
	}
	return ids
}

type findings struct {
	instances, bindings int
	// leaked is at a broker and in no record. duplicated was made twice for one wish. lost is
	// wanted, and gone or replaced. stale is there, but not as the user last asked.
	leaked, duplicated, lost, stale []string
}

func (f findings) all() []string { return slices.Concat(f.leaked, f.duplicated, f.lost, f.stale) }

func (f findings) String() string {
	return fmt.Sprintf("%d leaked, %d duplicated, %d lost, %d out of date, among %d live instances and %d live bindings",
		len(f.leaked), len(f.duplicated), len(f.lost), len(f.stale), f.instances, f.bindings)
}

func note(to *[]string, format string, args ...any) { *to = append(*to, fmt.Sprintf(format, args...)) }

// audit compares the brokers' ledgers with the cluster, and both with what the users asked for.
func audit(e *harness.Env, brokers []*broker, u *users) (f findings) {
	now := look(e)
	recorded := now.recorded()
	for _, b := range brokers {
		wishes := map[string]bool{}
		count := func(id, wish string) {
			if !recorded[id] {
				note(&f.leaked, "leaked: %s, %s", id, wish)
			}
			if wishes[wish] {
				note(&f.duplicated, "duplicated: %s, %s", id, wish)
			}
			wishes[wish] = true
		}
		for _, in := range b.LiveInstances() {
			f.instances++
			count(in.ID, "instance "+in.Name)
		}
		// Old credentials live on through their overlap, but no two were asked for with one role.
		for _, bd := range b.LiveBindings() {
			f.bindings++
			count(bd.ID, fmt.Sprintf("binding to %s with role %d", bd.InstanceID, parameter(bd.Parameters, "role")))
		}
	}
	for _, p := range u.pairs {
		if !p.deleted {
			f.checkPair(p, now, u.readyAs(p.name))
		}
	}
	return f
}

func (f *findings) checkPair(p *pair, now view, firstReady string) {
	object := now.instances[p.name]
	if object == nil {
		note(&f.lost, "lost: the object of instance %s", p.name)
		return
	}
	id := object.Status.ExternalID
	switch in, _ := p.broker.Instance(id); {
	case in.State != faultybroker.Ready || firstReady != "" && id != firstReady || len(p.broker.CallsFor(id, faultybroker.Deprovision)) > 0:
		note(&f.lost, "lost: instance %s was first ready as %s, and is now %s, in state %q", p.name, firstReady, id, in.State)
	case in.PlanID != p.broker.Service.Name+"-"+p.plan+"-id" || parameter(in.Parameters, "size") != p.size:
		note(&f.stale, "out of date: instance %s has plan %s and %s, want %s and size %d", p.name, in.PlanID, in.Parameters, p.plan, p.size)
	}
	if !p.bound {
		return
	}
	binding, secret := now.bindings[p.name], now.secrets[p.name]
	if binding == nil || secret == nil {
		note(&f.lost, "lost: the object or the Secret of binding %s", p.name)
		return
	}
	switch bd, _ := p.broker.Binding(binding.Status.ExternalID); {
	case bd.State != faultybroker.Ready || bd.InstanceID != id || bd.Password != string(secret.Data["password"]):
		note(&f.lost, "lost: the broker does not honour Secret %s; its binding is in state %q", p.name, bd.State)
	case parameter(bd.Parameters, "role") != p.role:
		note(&f.stale, "out of date: binding %s has %s, want role %d", p.name, bd.Parameters, p.role)
	}
}

func parameter(parameters json.RawMessage, name string) int {
	var values map[string]int
	_ = json.Unmarshal(parameters, &values) // With no parameters, each is zero.
	return values[name]
}

// checkThatTheAuditCanFail harms a pair behind the controller's back, in each way that is counted.
// It takes a broker with no fetch, so that the controller cannot notice.
func checkThatTheAuditCanFail(e *harness.Env, brokers []*broker, u *users) {
	i := slices.IndexFunc(u.pairs, func(p *pair) bool { return p.bound && !p.broker.fetches })
	if i < 0 {
		e.T.Fatal("no pair was kept")
	}
	p, now := u.pairs[i], look(e)
	b, instance, binding := p.broker, now.instances[p.name].Status.ExternalID, now.bindings[p.name].Status.ExternalID
	for _, c := range []struct {
		harm string
		do   func()
		want [4]int
	}{
		{"a stray binding", func() {
			b.SeedBinding(faultybroker.Binding{ID: "stray", InstanceID: instance, Parameters: json.RawMessage(`{"role":-1}`)})
		}, [4]int{1, 0, 0, 0}},
		{"a second instance", func() { b.SeedInstance(faultybroker.Instance{ID: "twin", Name: p.name}) }, [4]int{2, 1, 0, 0}},
		{"a dead password", func() { b.ChangeBinding(binding, func(bd *faultybroker.Binding) { bd.Password = "other" }) }, [4]int{2, 1, 1, 0}},
		{"a missed update", func() {
			b.ChangeInstance(instance, func(in *faultybroker.Instance) { in.Parameters = json.RawMessage(`{"size":-1}`) })
		}, [4]int{2, 1, 1, 1}},
		{"a deleted instance", func() { b.RemoveInstance("twin"); b.RemoveInstance(instance) }, [4]int{0, 0, 2, 0}},
	} {
		c.do()
		if f := audit(e, brokers, u); [4]int{len(f.leaked), len(f.duplicated), len(f.lost), len(f.stale)} != c.want {
			e.T.Errorf("after %s the audit finds %v, want %v", c.harm, f, c.want)
		}
	}
}

// overlapsEnded names a binding whose old credentials have outlived a short overlap.
func (u *users) overlapsEnded() error {
	now := look(u.Env)
	for _, p := range u.pairs {
		instance := now.instances[p.name]
		if instance == nil || !p.bound || p.role%2 == 0 {
			continue
		}
		for _, bd := range p.broker.LiveBindings() {
			if role := parameter(bd.Parameters, "role"); bd.InstanceID == instance.Status.ExternalID && role != p.role {
				return fmt.Errorf("binding %s has role %d, and still holds %s with role %d", p.name, p.role, bd.ID, role)
			}
		}
	}
	return now.restless()
}
