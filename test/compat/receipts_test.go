package compat

import (
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
)

// retain leaves a service at the broker with a receipt, and returns its id.
func (s *site) retain(name string) string {
	s.T.Helper()
	db := s.Instance(name)
	db.Spec.DeletionPolicy = v1.DeletionPolicyRetain
	s.Create(db)
	s.WaitReady(db)
	id := db.Status.ExternalID
	s.Remove(db)
	return id
}

// adopt makes an instance that holds a retained service, and waits until it is ready.
func (s *site) adopt(name string) *v1.ServiceInstance {
	s.T.Helper()
	db := s.Instance(name)
	s.chandler("adopt", name)
	s.WaitReady(db)
	return db
}

func (s *site) wantReceipts(n int) {
	s.T.Helper()
	if got := len(s.receipts()); got != n {
		s.T.Errorf("the namespace has %d receipts, want %d", got, n)
	}
}

// destroy deletes an instance with its service, even if that was adopted.
func (s *site) destroy(db *v1.ServiceInstance) {
	s.T.Helper()
	s.Edit(db, func() { db.Spec.DeletionPolicy = v1.DeletionPolicyDelete })
	s.Remove(db)
}

func retainedInstance(s *site) {
	kept, blocking, abandoned := s.retain("kept"), s.retain("blocked"), s.Provision("abandoned")
	forgotten := abandoned.Status.ExternalID
	s.chandler("abandon", "instance", abandoned.Name, "--yes")
	s.WaitGone(abandoned)
	blocked := s.Instance("blocked")
	s.Create(blocked)
	s.WaitStalled(blocked, condition.ReceiptExists)
	s.wantReceipts(3)

	s.upgrade()

	s.wantEqual("the adopted id", s.adopt("kept").Status.ExternalID, kept)
	s.Edit(blocked, func() { blocked.Spec.ExternalID = blocking })
	s.WaitReady(blocked)
	s.chandler("discard", forgotten)
	s.wantReceipts(2)
	s.wantChanges()
	s.wantAtBroker(kept, blocking, forgotten)
}

func retainedBinding(s *site) {
	db, app := s.pair("db")
	id, password := app.Status.ExternalID, s.password(app)
	s.Edit(app, func() { app.Spec.DeletionPolicy = v1.DeletionPolicyRetain })
	s.Remove(app)
	s.Get(&corev1.Secret{ObjectMeta: s.Meta(app.Name)})

	s.upgrade()

	heir := s.Binding(app.Name, db.Name)
	s.Create(heir)
	s.WaitStalled(heir, condition.ReceiptExists, id)
	s.Edit(heir, func() { heir.Spec.ExternalID, heir.Spec.DeletionPolicy = id, v1.DeletionPolicyDelete })
	s.WaitReady(heir)
	s.wantEqual("the password", s.password(heir), password)
	s.wantChanges()
	s.Remove(heir)
	s.wantAtBroker(db.Status.ExternalID)
}

func adoptedInstance(s *site) {
	s.retain("deleted")
	id := s.retain("kept")
	deleted, kept := s.adopt("deleted"), s.adopt("kept")
	app := s.Bind("app", deleted.Name)
	s.wantReceipts(2)

	s.upgrade()

	// An adopted service is retained by default.
	s.Remove(kept, app)
	s.destroy(deleted)
	s.wantChanges(fb.Unbind, fb.Deprovision)
	s.wantAtBroker(id)
	s.wantReceipts(1)
}
