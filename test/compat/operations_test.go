package compat

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// hold makes the broker accept the next call of a kind and not finish it. It then calls start, and waits
// until the object shows the operation.
func (s *site) hold(kind fb.Kind, obj client.Object, reason condition.Reason, start func(...client.Object)) *fb.Script {
	s.T.Helper()
	const progress = "still at work"
	work := s.Broker.Next(kind).Async(fb.Async{Held: true, Progress: progress})
	start(obj)
	s.WaitReconciling(obj, reason, progress)
	return work
}

// wantTokensKept checks that no poll lacks its token. The broker itself reports a wrong one.
func (s *site) wantTokensKept() {
	s.T.Helper()
	for _, poll := range s.Broker.Calls(fb.PollInstance, fb.PollBinding) {
		if poll.Query.Get("operation") == "" {
			s.T.Fatalf("a poll does not name its operation: %v", poll)
		}
	}
}

func instanceOperations(s *site) {
	created, updated, deleted := s.Instance("created"), s.Provision("updated"), s.Provision("deleted")
	creating := s.hold(fb.Provision, created, condition.Provisioning, s.Create)
	deleting := s.hold(fb.Deprovision, deleted, condition.Deprovisioning, s.Delete)
	updating := s.hold(fb.Update, updated, condition.Updating, func(...client.Object) {
		s.Edit(updated, func() { updated.Spec.Plan, updated.Spec.Parameters = fb.LargePlan, harness.JSON(`{"size": 20}`) })
	})
	ids := []string{created.Status.ExternalID, updated.Status.ExternalID}

	s.upgrade()

	creating.Release()
	updating.Release()
	deleting.Release()
	s.WaitReady(created, updated)
	s.WaitGone(deleted)
	s.wantEqual("the id of the new service", created.Status.ExternalID, ids[0])
	s.wantEqual("the plan", updated.Status.Plan.Name, fb.LargePlan)
	s.reconcileAll()
	s.wantChanges()
	s.wantTokensKept()
	s.wantAtBroker(ids...)
}

func bindingOperations(s *site) {
	db := s.Provision("db")
	other, deleted := s.pair("other")
	created := s.Binding("created", "db")
	binding := s.hold(fb.Bind, created, condition.Binding, s.Create)
	unbinding := s.hold(fb.Unbind, deleted, condition.Unbinding, s.Delete)
	id := created.Status.ExternalID

	s.upgrade()

	binding.Release()
	unbinding.Release()
	s.WaitReady(created)
	s.WaitGone(deleted)
	issued, _ := s.Broker.Binding(id)
	s.wantEqual("the password", s.password(created), issued.Password)
	s.wantChanges()
	s.wantTokensKept()
	s.wantAtBroker(db.Status.ExternalID, other.Status.ExternalID, id)
}

func rotations(s *site) {
	db := s.Provision("db")
	overlapping, rotating := s.Bind("overlapping", "db"), s.Bind("rotating", "db")
	retired, first := overlapping.Status.ExternalID, s.password(rotating)
	s.chandler("rotate", "binding", overlapping.Name)
	s.WaitFor(overlapping, "new credentials in the Secret", func() bool {
		issued, _ := s.Broker.Binding(overlapping.Status.ExternalID)
		return overlapping.Status.ExternalID != retired && s.password(overlapping) == issued.Password
	})
	replacing := s.hold(fb.Bind, rotating, condition.Rotating, func(...client.Object) { s.chandler("rotate", "binding", rotating.Name) })
	if live := len(s.Broker.LiveBindings()); live != 4 {
		s.T.Fatalf("the broker holds %d bindings, want two for each rotation", live)
	}

	s.upgrade()

	replacing.Release()
	s.WaitFor(rotating, "new credentials in the Secret", func() bool { return s.password(rotating) != first })
	s.wantChanges()
	// The overlap is an hour by default.
	for _, binding := range []*v1.ServiceBinding{overlapping, rotating} {
		s.Edit(binding, func() { binding.Spec.Rotation = &v1.Rotation{Overlap: harness.Duration(time.Second)} })
	}
	s.Eventually("the end of the overlaps", func() bool { return len(s.Broker.LiveBindings()) == 2 })
	s.WaitReady(overlapping, rotating)
	s.wantChanges(fb.Unbind, fb.Unbind)
	s.wantAtBroker(db.Status.ExternalID, overlapping.Status.ExternalID, rotating.Status.ExternalID)
}
