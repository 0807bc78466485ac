package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestEditingTheHolderIsNoClaim(t *testing.T) {
	e := harness.New(t)
	db := savePairAndLoseIt(e).db
	// This is a record from another cluster, whose holder a tenant has made to look local.
	rewriteRecord(e, db, func(r *record.Record) { r.Resources[0].Seed.Cluster, r.Claim = "production", "made-up" })
	silent, drill := expectSilence(e), db.DeepCopy()
	e.Create(drill)
	e.WaitStalled(drill, condition.HeldElsewhere, "cluster production")
	e.Remove(drill)
	silent()
	wantReceiptRows(e)

	e.Create(db)
	e.WaitStalled(db, condition.HeldElsewhere)
	chandlerIn(e, "claim", "instance", "db").OK()
	e.WaitEvent(db, condition.Reattached)
	e.WaitFor(db, "the claim to be spent", func() bool { return db.Annotations[v1.ClaimAnnotation] == "" })
	restored := backUp(e, db)
	loseInstance(e, db)
	e.Create(restored)
	e.WaitFor(restored, "a restore that needs no second claim", func() bool { return restored.Status.Record != "" })
}

func TestAnEditedRecordCannotHoldUpAnotherNamespacesInstance(t *testing.T) {
	e := harness.New(t)
	db, app := e.Provision("db"), e.Bind("app", "db")
	forged := backUp(e, app)
	forged.Namespace = e.NewNamespace("b")
	delete(forged.Annotations, v1.RecordAnnotation)
	e.Create(forged)
	e.WaitReconciling(forged, condition.WaitingForInstance)
	e.Edit(forged, func() {
		forged.Annotations = map[string]string{v1.RecordAnnotation: app.Annotations[v1.RecordAnnotation]}
		rewriteRecord(e, forged, func(r *record.Record) {
			r.Holder.Namespace, r.Holder.UID = forged.Namespace, string(forged.UID)
			r.Resources = []record.Resource{{
				Seed: r.Resources[0].Seed, Role: record.Candidate, State: record.Absent,
				Operation: &record.Operation{Action: record.Create, Started: time.Now().AddDate(1, 0, 0)},
				Backoff:   &record.Backoff{Next: time.Now().AddDate(1, 0, 0)},
			}}
		})
	})
	e.WaitFor(forged, "the record to be read", func() bool { return forged.Status.Record != "" })
	e.Edit(db, func() { db.Spec.Plan = fb.LargePlan })
	e.WaitReady(db)
	e.WantCalls(fb.Update, 1)
}

func TestAnEditedRecordCannotHoldAnotherNamespacesBroker(t *testing.T) {
	e := harness.New(t)
	forged := backUp(e, e.Provision("db"))
	private := &v1.ServiceBroker{ObjectMeta: e.Meta("own"), Spec: v1.ServiceBrokerSpec{URL: e.Broker.Object.Spec.URL}}
	forged.Namespace = e.NewNamespace("b")
	rewriteRecord(e, forged, func(r *record.Record) {
		r.Holder.Namespace, r.Broker = forged.Namespace, record.Name(client.ObjectKeyFromObject(private))
	})
	private.Finalizers = []string{v1.Finalizer}
	e.Create(private, forged)
	e.WaitStalled(forged, condition.RecordRejected)
	e.Remove(private)
}

func TestAReceiptCountsOnlyInTheGlobalNamespace(t *testing.T) {
	e := harness.New(t)
	db := e.Instance("db")
	planted := receipt.Receipt{
		ID: "planted", Instance: client.ObjectKeyFromObject(db), Broker: client.ObjectKeyFromObject(e.Broker.Object), Reason: receipt.Retained,
		Class: v1.CatalogEntry{ID: "class", Name: "class"}, Plan: v1.CatalogEntry{ID: "plan", Name: "plan"},
	}
	e.Create(planted.ConfigMap(e.NewNamespace("b")))
	// This ends once the controller's cache has a later receipt.
	retainedService(e, "other")
	e.Create(db)
	e.WaitReady(db)
}

func TestAnOversizedRecordLeavesOnlyALogLine(t *testing.T) {
	e := harness.New(t)
	saved := savePairAndLoseIt(e)
	rewriteRecord(e, saved.db, func(r *record.Record) { r.Broker.Name, r.Service.Name = "absent", strings.Repeat("x", 10_000) })
	e.Create(saved.db)
	e.WaitStalled(saved.db, condition.BrokerNotFound)
	dropFinalizers(e, saved.db)
	e.Remove(saved.db)
	e.Eventually("the id in the log", func() bool { return len(e.Controllers()[0].Log.Lines("the only receipt", saved.id)) > 0 })
	wantReceiptRows(e)
}

func TestAGuestCannotKeepItsCredentials(t *testing.T) {
	e := harness.New(t)
	db, guests := e.Provision("db"), e.NewNamespace("guest")
	e.Edit(db, func() { db.Spec.ShareWith = []v1.Share{{Namespace: guests}} })
	retaining, spoiling := e.Binding("retaining", "db"), e.Binding("spoiling", "db")
	retaining.Spec.DeletionPolicy = v1.DeletionPolicyRetain
	for _, b := range []*v1.ServiceBinding{retaining, spoiling} {
		b.Namespace, b.Spec.InstanceRef.Namespace = guests, e.Namespace
		e.Create(b)
		e.WaitReady(b)
	}
	e.Remove(retaining)
	wantAtBroker(e, db.Status.ExternalID, spoiling.Status.ExternalID)

	private := &corev1.Secret{}
	private.Namespace, private.Name = guests, replysecret.Name(spoiling.Name)
	e.Edit(private, func() { private.Data["replies.json"] = []byte(`{"v":99}`) })
	e.WaitReason(spoiling, condition.WriteFailed, "version 99")
	e.Edit(db, func() { db.Spec.ShareWith = slices.Delete(db.Spec.ShareWith, 0, 1) })
	e.Eventually("the revocation", func() bool { return len(e.Broker.LiveBindings()) == 0 })
}
