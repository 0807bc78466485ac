package compat

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A backup holds a pair, its Secrets and its receipt as a backup tool would create them again:
// with no uid, status or owners. The annotation is then the only copy of each record.
type backup struct {
	db     *v1.ServiceInstance
	app    *v1.ServiceBinding
	others []client.Object

	instanceID, bindingID, password string
}

func export[T client.Object](s *site, obj T) T {
	s.T.Helper()
	s.Get(obj)
	saved := obj.DeepCopyObject().(T)
	saved.SetUID("")
	saved.SetResourceVersion("")
	saved.SetManagedFields(nil)
	saved.SetOwnerReferences(nil)
	switch saved := client.Object(saved).(type) {
	case *v1.ServiceInstance:
		saved.Status = v1.ServiceInstanceStatus{}
	case *v1.ServiceBinding:
		saved.Status = v1.ServiceBindingStatus{}
	}
	return saved
}

// backUpAndLose leaves a pair's service and credentials at the broker, and no trace of them in the cluster.
func (s *site) backUpAndLose(db *v1.ServiceInstance, app *v1.ServiceBinding) backup {
	s.T.Helper()
	b := backup{db: export(s, db), app: export(s, app), instanceID: db.Status.ExternalID, bindingID: app.Status.ExternalID, password: s.password(app)}
	secrets := list(s.Env, &corev1.SecretList{}, client.InNamespace(s.Namespace), client.MatchingLabels{"chandler.dev/binding": app.Name})
	for _, secret := range secrets {
		b.others = append(b.others, export(s, secret))
	}
	for _, receipt := range s.receipts() {
		if receipt.(*corev1.ConfigMap).Data["id"] == b.instanceID {
			b.others = append(b.others, export(s, receipt))
		}
	}
	s.chandler("abandon", "binding", app.Name, "--yes")
	s.WaitGone(append(secrets, app)...)
	s.lose(db)
	return b
}

func (s *site) lose(db *v1.ServiceInstance) {
	s.T.Helper()
	id := db.Status.ExternalID
	s.chandler("abandon", "instance", db.Name, "--yes")
	s.WaitGone(db)
	s.chandler("discard", id)
}

func (s *site) restore(b backup) {
	s.T.Helper()
	s.Create(b.others...)
	s.Create(b.db, b.app)
}

func (s *site) wantReattached(b backup) {
	s.T.Helper()
	s.WaitReason(b.db, condition.Provisioned)
	s.WaitReason(b.app, condition.Bound)
	s.WaitReady(b.db, b.app)
	s.wantEqual("the instance's id", b.db.Status.ExternalID, b.instanceID)
	s.wantEqual("the binding's id", b.app.Status.ExternalID, b.bindingID)
	s.wantEqual("the password", s.password(b.app), b.password)
}

func (s *site) wantHeldElsewhere(b backup) {
	s.T.Helper()
	s.WaitStalled(b.db, condition.HeldElsewhere)
	s.WaitStalled(b.app, condition.HeldElsewhere)
}

// claim causes one update, which tells the broker of the new cluster and changes nothing else.
func (s *site) claim(b backup) {
	s.T.Helper()
	s.wantHeldElsewhere(b)
	s.wantChanges()
	updates := s.Broker.Count(fb.Update)
	s.chandler("claim", "instance", b.db.Name)
	s.chandler("claim", "binding", b.app.Name)
	if sent := s.WaitCalls(s.Broker, fb.Update, updates+1)[updates].Request; sent.Context == nil || sent.Parameters != nil || sent.PlanID != "" && sent.PlanID != sent.PreviousValues.PlanID {
		s.T.Errorf("a claim sent the context %s, the parameters %s and the plan %q, want a new context alone", sent.Context, sent.Parameters, sent.PlanID)
	}
	s.wantReattached(b)
	s.wantChanges(fb.Update)
}

// wantDeletable checks that nothing has been sent for restored pairs, and that deleting them leaves nothing.
func (s *site) wantDeletable(restored ...backup) {
	s.T.Helper()
	s.reconcileAll()
	s.wantChanges()
	for _, b := range restored {
		s.Remove(b.app)
		s.destroy(b.db)
		s.wantChanges(fb.Unbind, fb.Deprovision)
	}
	s.wantAtBroker()
}

func restoredObjects(s *site) {
	b := s.backUpAndLose(s.pair("db"))
	s.restore(b)
	s.wantReattached(b)
	duplicate := export(s, b.db)
	duplicate.Name = "copy"
	s.Create(duplicate)
	s.WaitStalled(duplicate, condition.Copied)

	s.upgrade()

	s.Remove(duplicate)
	s.wantDeletable(b)
}

func backups(s *site) {
	db, app := s.Instance("plain"), s.Binding("plain", "plain")
	db.Spec.Parameters, app.Spec.Parameters = harness.JSON(`{"size": 10}`), harness.JSON(`{"role": "writer"}`)
	s.Create(db, app)
	s.WaitReady(db, app)
	plain := s.backUpAndLose(db, app)

	s.retain("adopted")
	adopted := s.backUpAndLose(s.adopt("adopted"), s.Bind("adopted", "adopted"))

	// This backup was taken while the broker was still creating the service.
	slow := s.Instance("slow")
	creating := s.hold(fb.Provision, slow, condition.Provisioning, s.Create)
	midway, id := export(s, slow), slow.Status.ExternalID
	creating.Release()
	s.WaitReady(slow)
	s.lose(slow)

	s.upgrade()

	s.Create(midway)
	s.WaitReady(midway)
	s.wantEqual("the id of the service that was being created", midway.Status.ExternalID, id)
	s.Remove(midway)
	s.wantChanges(fb.Deprovision)
	for _, b := range []backup{plain, adopted} {
		s.restore(b)
		s.wantReattached(b)
	}
	s.wantDeletable(plain, adopted)
}

// movedObjects brings four pairs from another cluster, and stops each at another point of its move.
func movedObjects(s *site) {
	claimed, waiting := s.backUpAndLose(s.pair("claimed")), s.backUpAndLose(s.pair("waiting"))
	absent, twice := s.backUpAndLose(s.pair("absent")), s.backUpAndLose(s.pair("twice"))

	s.await(released)
	s.forgetChanges()

	for _, b := range []backup{claimed, waiting, twice} {
		s.restore(b)
	}
	s.wantHeldElsewhere(waiting)
	s.claim(claimed)
	s.claim(twice)
	// A backup of what was claimed here needs no second claim.
	twice = s.backUpAndLose(twice.db, twice.app)

	s.upgrade()

	s.claim(waiting)
	s.restore(absent)
	s.claim(absent)
	s.restore(twice)
	s.wantReattached(twice)
	s.wantDeletable(claimed, waiting, absent, twice)
}
