package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A rig is an environment with its broker's scripts and ledger at hand, for tests of an instance's life.
type rig struct {
	*faultybroker.Broker
	e                *harness.Env
	smallID, largeID string
}

type rigOptions struct {
	// spec is JSON to add to the broker's spec.
	spec    string
	service func(*faultybroker.Service)
	quirks  faultybroker.Quirk
}

// newRig makes the test parallel.
func newRig(t *testing.T, options rigOptions) *rig {
	t.Helper()
	return registerRig(harness.Unregistered(t), options)
}

// newFastRig is like newRig, on the cluster whose controller backs off for less time.
func newFastRig(t *testing.T, options rigOptions) *rig {
	t.Helper()
	t.Parallel()
	return registerRig(harness.Fast(t).Unregistered(t), options)
}

// another returns a rig with its own namespace and broker, for the same test.
func (r *rig) another(options rigOptions) *rig {
	r.e.T.Helper()
	return registerRig(r.e.Unregistered(r.e.T), options)
}

func registerRig(e *harness.Env, options rigOptions) *rig {
	e.T.Helper()
	b := e.Broker
	r := &rig{Broker: b.Broker, e: e, smallID: b.Service.Plans[0].ID, largeID: b.Service.Plans[1].ID}
	r.SetQuirks(options.quirks)
	if options.service != nil {
		r.offer(options.service)
	}
	if options.spec != "" {
		e.Must(json.Unmarshal([]byte(options.spec), &b.Object.Spec))
	}
	e.Register(b)
	return r
}

// run starts a parallel subtest that shares the namespace and the broker.
func (r *rig) run(name string, test func(*rig)) {
	r.e.T.(*testing.T).Run(name, func(t *testing.T) {
		t.Parallel()
		sub, e := *r, *r.e
		e.T, sub.e = t, &e
		test(&sub)
	})
}

// offer changes the catalog, and leaves Chandler to find out.
func (r *rig) offer(change func(*faultybroker.Service)) {
	change(&r.e.Broker.Service)
	r.SetCatalog(r.e.Broker.Service)
}

// publish changes the catalog, and waits for its import.
func (r *rig) publish(change func(*faultybroker.Service)) {
	r.e.T.Helper()
	change(&r.e.Broker.Service)
	r.e.Publish(r.e.Broker, r.e.Broker.Service)
}

// configure merges JSON into the broker's spec, and waits until the controller has seen it.
func (r *rig) configure(spec string) {
	r.e.T.Helper()
	b := r.e.Broker.Object
	r.patch(b, `{"spec":`+spec+`}`)
	r.e.WaitFor(b, "the new spec", func() bool { return b.Status.ObservedGeneration == b.Generation })
}

func (r *rig) patch(obj client.Object, patch string) {
	r.e.T.Helper()
	r.e.Must(r.e.Client.Patch(r.e.T.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (r *rig) equal(what string, got, want any) {
	r.e.T.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.e.T.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (r *rig) contains(what, got string, texts ...string) {
	r.e.T.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			r.e.T.Errorf("%s: want %s in %s", what, text, got)
		}
	}
}

// bound waits for a binding, and returns its credentials, whose password must be that of a live binding.
func (r *rig) bound(binding *v1.ServiceBinding) map[string]string {
	r.e.T.Helper()
	r.e.WaitReady(binding)
	held, _ := r.Binding(binding.Status.ExternalID)
	credentials := r.e.Credentials(binding)
	r.equal("the password works", held.Alive && credentials["password"] == held.Password, true)
	return credentials
}

// ordered is an instance, as its user and its broker see it.
type ordered struct {
	*rig
	object *v1.ServiceInstance
}

// order creates an instance of the small plan, with more of its spec given as JSON.
func (r *rig) order(name, spec string) *ordered {
	r.e.T.Helper()
	in := &ordered{r, r.e.Instance(name)}
	r.e.Must(json.Unmarshal([]byte(spec), &in.object.Spec))
	r.e.Create(in.object)
	return in
}

func (r *rig) ready(name, spec string) *ordered {
	r.e.T.Helper()
	in := r.order(name, spec)
	in.settled()
	return in
}

// edit merges JSON into the spec.
func (in *ordered) edit(spec string) {
	in.e.T.Helper()
	in.patch(in.object, `{"spec":`+spec+`}`)
}

// touch makes, once, a new generation that asks for nothing new. A status that describes it
// shows that the controller has had its chance to act.
func (in *ordered) touch() {
	in.e.T.Helper()
	in.edit(`{"deletionPolicy":"Delete"}`)
}

func (in *ordered) settled() *v1.ServiceInstance {
	in.e.T.Helper()
	in.e.WaitReady(in.object)
	return in.object
}

// shows waits for a condition with the reason and the texts.
func (in *ordered) shows(kind string, reason condition.Reason, texts ...string) *v1.ServiceInstance {
	in.e.T.Helper()
	switch kind {
	case v1.ConditionStalled:
		in.e.WaitStalled(in.object, reason, texts...)
	case v1.ConditionReconciling:
		in.e.WaitReconciling(in.object, reason, texts...)
	default:
		in.e.WaitReason(in.object, reason, texts...)
	}
	return in.object
}

func (in *ordered) bind(name string) *v1.ServiceBinding {
	in.e.T.Helper()
	binding := in.e.Binding(name, in.object.Name)
	in.e.Create(binding)
	return binding
}

// held returns the broker's own account of the id in the status.
func (in *ordered) held() faultybroker.Instance {
	held, _ := in.Instance(in.object.Status.ExternalID)
	return held
}

// life says, for each id that the broker ever made for the instance, whether it is alive.
func (in *ordered) life() (alive []bool) {
	for _, made := range in.InstancesNamed(in.e.Namespace, in.object.Name) {
		alive = append(alive, made.Alive)
	}
	return alive
}

// calls returns the calls about any of the instance's ids or bindings.
func (in *ordered) calls(kinds ...faultybroker.Kind) []faultybroker.Call {
	return slices.DeleteFunc(in.Calls(kinds...), func(c faultybroker.Call) bool { return c.InstanceName != in.object.Name })
}

func (in *ordered) called(n int, kinds ...faultybroker.Kind) {
	in.e.T.Helper()
	if calls := in.calls(kinds...); len(calls) != n {
		in.e.T.Fatalf("want %d calls of %q, got %v", n, kinds, calls)
	}
}

func (in *ordered) only(kind faultybroker.Kind) faultybroker.Call {
	in.e.T.Helper()
	in.called(1, kind)
	return in.calls(kind)[0]
}

func (in *ordered) awaitCalls(n int, kind faultybroker.Kind) {
	in.e.T.Helper()
	in.e.Eventually(fmt.Sprintf("answers to %d %s calls", n, kind), func() bool {
		calls := in.calls(kind)
		return len(calls) >= n && calls[n-1].Status != 0
	})
}

// spacedBy checks that there were several calls, and that none came early.
func (in *ordered) spacedBy(gap time.Duration, kind faultybroker.Kind) {
	in.e.T.Helper()
	calls := in.calls(kind)
	in.equal("several calls were made", len(calls) > 1, true)
	for i := 1; i < len(calls); i++ {
		// The record keeps times to the millisecond.
		if got := calls[i].Time.Sub(calls[i-1].Time); got < gap-time.Millisecond {
			in.e.T.Errorf("%s call %d came after %v, want at least %v", kind, i+1, got, gap)
		}
	}
}

func pickFromCalls[T any](calls []faultybroker.Call, pick func(faultybroker.Call) T) (picked []T) {
	for _, c := range calls {
		picked = append(picked, pick(c))
	}
	return picked
}

func (in *ordered) kinds() []faultybroker.Kind {
	return pickFromCalls(in.calls(), func(c faultybroker.Call) faultybroker.Kind { return c.Kind })
}

func (in *ordered) statuses(kinds ...faultybroker.Kind) []int {
	return pickFromCalls(in.calls(kinds...), func(c faultybroker.Call) int { return c.Status })
}

// sent returns the parameters of each call.
func (in *ordered) sent(kinds ...faultybroker.Kind) []string {
	return pickFromCalls(in.calls(kinds...), func(c faultybroker.Call) string { return string(c.Request.Parameters) })
}
