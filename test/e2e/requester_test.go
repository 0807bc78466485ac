package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/requester"
	"github.com/chandler-catalog/chandler/internal/install"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const noStamping = "this Kubernetes has no mutating admission policies; run with CHANDLER_KUBERNETES=1.37"

func canStamp(c *harness.Cluster) bool {
	_, err := c.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: admissionv1.GroupName, Kind: "MutatingAdmissionPolicy"}, "v1")
	return !meta.IsNoMatchError(err)
}

// awaitStamping installs the policy and waits until the controller believes stamps, and reports false on a cluster that makes none.
func awaitStamping(e *harness.Env) bool {
	e.T.Helper()
	if !canStamp(e.Cluster) {
		return false
	}
	e.Must(install.MutatingPolicies(e.T.Context(), e.Config))
	for _, part := range stampingParts() {
		e.WaitFor(part, "the policy to be old enough", func() bool {
			return time.Since(part.GetCreationTimestamp().Time) > requester.Margin+time.Second
		})
	}
	return true
}

func stampingParts() []client.Object {
	policy, binding := &admissionv1.MutatingAdmissionPolicy{}, &admissionv1.MutatingAdmissionPolicyBinding{}
	policy.Name, binding.Name = requester.PolicyName, requester.PolicyName
	return []client.Object{policy, binding}
}

func needStamping(e *harness.Env) {
	e.T.Helper()
	if !awaitStamping(e) {
		e.T.Skip(noStamping)
	}
}

// ownStampingCluster is for a test that changes the policy. It starts no cluster for a test that is skipped.
func ownStampingCluster(t *testing.T) *harness.Env {
	t.Helper()
	t.Parallel()
	if !canStamp(harness.Shared(t)) {
		t.Skip(noStamping)
	}
	c := harness.StartCluster(t)
	c.StartController(t)
	e := c.New(t)
	needStamping(e)
	return e
}

func identityOf(e *harness.Env, call fb.Call) []byte {
	e.T.Helper()
	value, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(call.Header.Get("X-Broker-API-Originating-Identity"), "kubernetes "))
	e.Must(err)
	return value
}

// wantRequesters compares the user on each call of some kinds. An empty name stands for no header.
func wantRequesters(e *harness.Env, kinds []fb.Kind, want ...string) {
	e.T.Helper()
	var got []string
	for _, call := range e.Broker.Calls(kinds...) {
		var user struct{ Username string }
		if value := identityOf(e, call); len(value) > 0 {
			e.Must(json.Unmarshal(value, &user))
		}
		got = append(got, user.Username)
	}
	if !slices.Equal(got, want) {
		e.T.Errorf("the %q calls name %q, want %q", kinds, got, want)
	}
}

var orders = []fb.Kind{fb.Provision, fb.Update}

func forgedStamp(n int64) string {
	return fmt.Sprintf(`1 %d %[1]d %[1]d {"username":"ceo","uid":""}`, n)
}

func resize(u *tenant, obj client.Object, size int) {
	u.e.T.Helper()
	u.e.Must(u.patch(obj, fmt.Sprintf(`{"spec":{"parameters":{"size":%d}}}`, size)))
}

// orderForged orders and edits an instance, under another's name each time.
func orderForged(u *tenant, name string) *v1.ServiceInstance {
	u.e.T.Helper()
	db := u.e.Instance(name)
	db.Annotations = map[string]string{v1.RequesterAnnotation: forgedStamp(1)}
	u.e.Must(u.create(db))
	u.e.WaitReady(db)
	u.e.Must(u.patch(db, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}},"spec":{"plan":"large"}}`, v1.RequesterAnnotation, forgedStamp(2))))
	u.e.WaitReady(db)
	return db
}

func TestAForgedIdentityNeverReachesTheBroker(t *testing.T) {
	e := harness.New(t)
	want := ""
	if awaitStamping(e) {
		want = "mallory"
	}
	orderForged(newTenant(e, "mallory", "edit"), "db")
	wantRequesters(e, orders, want, want)
}

func TestTheBrokerIsToldWhoAsked(t *testing.T) {
	e := harness.New(t)
	needStamping(e)
	alice := newTenantAs(e, rest.ImpersonationConfig{
		UserName: `CORP\alïce "A"`, UID: "7", Groups: []string{"dev", "a,b"}, Extra: map[string][]string{"example.com/scopes": {"x", "y"}},
	}, "edit")
	bob := newTenant(e, "bob", "edit")
	db, app := alice.order("db", fb.SmallPlan), e.Binding("app", "db")
	e.Must(bob.create(app))
	e.WaitReady(db, app)
	wantSameJSON(t, identityOf(e, e.WantCalls(fb.Provision, 1)[0]),
		`{"username":"CORP\\alïce \"A\"","uid":"7","groups":["dev","a,b","system:authenticated"],"extra":{"example.com/scopes":["x","y"]}}`)
	wantSameJSON(t, identityOf(e, e.WantCalls(fb.Bind, 1)[0]), `{"username":"bob","uid":"","groups":["system:authenticated"],"extra":{}}`)

	stamp := db.Annotations[v1.RequesterAnnotation]
	e.Must(bob.patch(db, `{"metadata":{"labels":{"a":"b"},"annotations":null}}`))
	if got := db.Annotations[v1.RequesterAnnotation]; got != stamp {
		t.Errorf("an edit of the metadata made the stamp %q, want %q", got, stamp)
	}
	resize(bob, db, 1)
	e.WaitReady(db)
	e.Must(alice.annotate(app, v1.RotateAnnotation, "now"))
	e.WaitCalls(e.Broker, fb.Bind, 2)
	e.Remove(app, db)
	wantRequesters(e, orders, alice.UserName, "bob")
	wantRequesters(e, []fb.Kind{fb.Bind}, "bob", alice.UserName)
	wantRequesters(e, []fb.Kind{fb.Unbind, fb.Deprovision}, "", "", "")
	wantRequesters(e, []fb.Kind{fb.Catalog}, make([]string, e.Broker.Count(fb.Catalog))...)
}

func TestACallThatNoOneUserCausedNamesNobody(t *testing.T) {
	e := harness.New(t)
	needStamping(e)
	alice, bob, secret, db := newTenant(e, "alice", "edit"), newTenant(e, "bob", "edit"), e.Secret("s0", "k", `{"a":0}`), e.Instance("db")
	db.Spec.ParametersFrom = secretSources(1)
	e.Create(secret)
	e.Must(alice.create(db))
	e.WaitReady(db)
	changeSecret := func(value string) { e.Edit(secret, func() { secret.Data["k"] = []byte(value) }) }
	together := func(edits func()) {
		b := e.Broker.Object
		e.Edit(b, func() { b.Spec.Suspend = true })
		e.WaitReason(b, condition.Suspended)
		edits()
		e.Edit(b, func() { b.Spec.Suspend = false })
		e.WaitReady(db)
	}
	changeSecret(`{"a":1}`)
	e.WaitEvent(db, condition.Updated)
	together(func() { resize(alice, db, 1); resize(bob, db, 2) })
	together(func() { resize(bob, db, 3); resize(bob, db, 4) })
	together(func() { changeSecret(`{"a":2}`); resize(bob, db, 5) })
	resize(alice, db, 6)
	e.WaitReady(db)
	wantRequesters(e, orders, "alice", "", "", "bob", "", "alice")
}

func TestAScheduledRotationNamesNobody(t *testing.T) {
	e := harness.New(t)
	needStamping(e)
	e.Provision("db")
	app := e.Binding("app", "db")
	app.Spec.Rotation = &v1.Rotation{Every: harness.Duration(10 * time.Second)}
	e.Must(newTenant(e, "alice", "edit").create(app))
	e.WaitCalls(e.Broker, fb.Bind, 2)
	e.Remove(app)
	wantRequesters(e, []fb.Kind{fb.Bind}, "alice", "")
}

func TestARestoreNamesNeitherTheOldUserNorTheRestorer(t *testing.T) {
	e := harness.New(t)
	needStamping(e)
	alice := newTenant(e, "alice", "edit")
	db := alice.order("db", fb.SmallPlan)
	e.WaitReady(db)
	saved := backUp(e, db)
	loseInstance(e, db)
	saved.Spec.Plan = fb.LargePlan
	e.Create(saved)
	e.WaitReady(saved)
	resize(alice, saved, 1)
	e.WaitReady(saved)
	wantRequesters(e, orders, "alice", "", "alice")
}

func TestAPolicyThatLeavesANamespaceOutVouchesForNothingThere(t *testing.T) {
	e := ownStampingCluster(t)
	binding := stampingParts()[1].(*admissionv1.MutatingAdmissionPolicyBinding)
	e.Edit(binding, func() {
		binding.Spec.MatchResources = &admissionv1.MatchResources{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"stamped": "yes"}}}
	})
	edited := time.Now()
	e.Eventually("the edit to be old enough", func() bool { return time.Since(edited) > requester.Margin+time.Second })
	orderForged(newTenant(e, "mallory", "edit"), "db")
	wantRequesters(e, orders, "", "")
}

func TestAStampWrittenWhileThePolicyWasAbsentIsNotBelieved(t *testing.T) {
	e := ownStampingCluster(t)
	mallory := newTenant(e, "mallory", "edit")
	e.Delete(stampingParts()...)
	e.Eventually("the policy to be out of force", func() bool {
		trial := e.Instance("trial")
		e.Must(mallory.create(trial, client.DryRunAll))
		return len(trial.Annotations) == 0
	})
	db := orderForged(mallory, "db")

	// This one waits for its Secret until the policy is back.
	waiting := e.Instance("waiting")
	waiting.Annotations, waiting.Spec.ParametersFrom = map[string]string{v1.RequesterAnnotation: forgedStamp(1)}, secretSources(1)
	e.Must(mallory.create(waiting))
	needStamping(e)
	e.Create(e.Secret("s0", "k", "{}"))
	e.WaitReady(waiting)
	for size := range 2 {
		resize(mallory, db, size)
		e.WaitReady(db)
	}
	wantRequesters(e, orders, "", "", "", "", "mallory")
}
