package compat

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A site is one scenario's part of the cluster: its namespaces and its broker.
type site struct {
	*harness.Env
	rollout *rollout
	// next is the first stage that the scenario has not yet asked for.
	next stage
	// otherNamespaces and otherBrokers belong to the scenario too.
	otherNamespaces []string
	otherBrokers    []*v1.ServiceBroker
	// changesSeen counts the calls in changes that the scenario has accounted for.
	changesSeen int
}

// changes are the calls that change something at a broker.
var changes = []fb.Kind{fb.Provision, fb.Update, fb.Deprovision, fb.Bind, fb.Unbind}

// arrive says that the scenario has nothing left to do before a stage.
func (s *site) arrive(st stage) {
	for ; s.next <= st; s.next++ {
		s.rollout.waiting[s.next].Done()
	}
}

func (s *site) await(st stage) {
	s.arrive(st)
	select {
	case <-s.rollout.begun[st]:
	case <-s.rollout.over:
		s.T.Fatal("the installation or the upgrade failed")
	}
}

// upgrade returns once today's controller has replaced the release and has reconciled each of the site's objects.
// It ends the scenario if a call has changed anything at the broker, or if something stored is not as it was.
func (s *site) upgrade() {
	s.T.Helper()
	s.reconcileAll()
	before := s.takeSnapshot()
	s.forgetChanges()

	s.await(upgraded)

	// The second pass sees what the first one wrote.
	s.reconcileAll()
	s.reconcileAll()
	s.wantChanges()
	before.wantKept(s.T, s.takeSnapshot())
	if s.T.Failed() {
		s.T.FailNow()
	}
}

// reconcileAll proves that the running controller has been through every object, since one that is
// settled gives no sign of that. It spoils the message of a condition, which decides nothing, and waits
// for the repair. A reconcile writes the conditions after its calls.
func (s *site) reconcileAll() {
	s.T.Helper()
	const spoiled = "not reconciled yet"
	patch := client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op": "replace", "path": "/status/conditions/0/message", "value": %q}]`, spoiled))
	objects := s.objects()
	for _, obj := range objects {
		s.Must(s.Client.Status().Patch(s.T.Context(), obj, patch))
	}
	for _, obj := range objects {
		s.WaitFor(obj, "a reconcile", func() bool { return conditionsOf(obj)[0].Message != spoiled })
	}
}

func (s *site) forgetChanges() { s.changesSeen = s.Broker.Count(changes...) }

// wantChanges fails the test unless just these calls have changed something at the broker, in this order,
// since the last check.
func (s *site) wantChanges(want ...fb.Kind) {
	s.T.Helper()
	calls := s.Broker.Calls(changes...)[s.changesSeen:]
	s.changesSeen += len(calls)
	if !slices.EqualFunc(calls, want, func(call fb.Call, kind fb.Kind) bool { return call.Kind == kind }) {
		s.T.Errorf("the broker was asked for the changes %v, want %q", calls, want)
	}
}

// wantAtBroker fails the test unless the broker holds just these instances and bindings.
func (s *site) wantAtBroker(ids ...string) {
	s.T.Helper()
	var live []string
	for _, instance := range s.Broker.LiveInstances() {
		live = append(live, instance.ID)
	}
	for _, binding := range s.Broker.LiveBindings() {
		live = append(live, binding.ID)
	}
	if slices.Sort(live); !slices.Equal(live, slices.Sorted(slices.Values(ids))) {
		s.T.Errorf("the broker holds %q, want %q", live, ids)
	}
}

func (s *site) wantEqual(what, got, want string) {
	s.T.Helper()
	if got != want || want == "" {
		s.T.Errorf("%s is %q, want %q", what, got, want)
	}
}

// binary is the release's until the upgrade, and today's after it.
func (s *site) binary() string {
	if s.next > upgraded {
		return harness.Binary(s.T)
	}
	return s.rollout.release.binary
}

// chandler runs a command of [site.binary] in the site's namespace.
func (s *site) chandler(args ...string) {
	s.T.Helper()
	s.Run("", s.binary(), append(args, "--namespace", s.Namespace)...).OK()
}

// pair makes a ready instance and a ready binding of the same name.
func (s *site) pair(name string) (*v1.ServiceInstance, *v1.ServiceBinding) {
	s.T.Helper()
	return s.Provision(name), s.Bind(name, name)
}

func (s *site) password(binding *v1.ServiceBinding) string {
	s.T.Helper()
	return s.Credentials(binding)["password"]
}
