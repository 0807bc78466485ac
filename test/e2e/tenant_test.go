package e2e

import (
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A tenant is a user whose rights end at the test's namespace.
type tenant struct {
	e   *harness.Env
	api client.Client
	rest.ImpersonationConfig
}

// newTenant returns a user who is bound to a ClusterRole in the test's namespace.
func newTenant(e *harness.Env, name, role string) *tenant {
	e.T.Helper()
	return newTenantAs(e, rest.ImpersonationConfig{UserName: name}, role)
}

func newTenantAs(e *harness.Env, user rest.ImpersonationConfig, role string) *tenant {
	e.T.Helper()
	cfg := rest.CopyConfig(e.Config)
	cfg.Impersonate = user
	api, err := client.New(cfg, client.Options{Scheme: e.Client.Scheme(), Mapper: e.Client.RESTMapper()})
	e.Must(err)
	u := &tenant{e, api, user}
	u.bind(rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, "create", "chandler.dev", "serviceinstances", "")
	return u
}

// grant gives the user a right over a resource, or over some of its objects.
func (u *tenant) grant(verb, group, resource string, names ...string) {
	u.e.T.Helper()
	role := &rbacv1.Role{Rules: []rbacv1.PolicyRule{{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names}}}
	role.Namespace, role.GenerateName = u.e.Namespace, "right-"
	u.e.Create(role)
	u.bind(rbacv1.RoleRef{Kind: "Role", Name: role.Name}, verb, group, resource, append(names, "")[0])
}

// bind binds the user to a role, and waits until that gives a right.
func (u *tenant) bind(role rbacv1.RoleRef, verb, group, resource, name string) {
	u.e.T.Helper()
	binding := &rbacv1.RoleBinding{RoleRef: role, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: u.UserName}}}
	binding.Namespace, binding.GenerateName = u.e.Namespace, "right-"
	u.e.Create(binding)
	u.e.Eventually("the right to "+verb+" "+resource, func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               u.UserName,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: u.e.Namespace, Verb: verb, Group: group, Resource: resource, Name: name},
		}}
		u.e.Create(review)
		return review.Status.Allowed
	})
}

func (u *tenant) create(obj client.Object, options ...client.CreateOption) error {
	return u.api.Create(u.e.T.Context(), obj, options...)
}

func (u *tenant) patch(obj client.Object, patch string) error {
	return u.api.Patch(u.e.T.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch)))
}

func (u *tenant) annotate(obj client.Object, key, value string) error {
	return u.patch(obj, `{"metadata":{"annotations":{"`+key+`":"`+strings.ReplaceAll(value, `"`, `\"`)+`"}}}`)
}

// order creates an instance of a plan, and does not wait.
func (u *tenant) order(name, plan string) *v1.ServiceInstance {
	u.e.T.Helper()
	instance := u.e.Instance(name)
	instance.Spec.Plan = plan
	u.e.Must(u.create(instance))
	return instance
}

func wantForbidden(e *harness.Env, err error, texts ...string) {
	e.T.Helper()
	if !apierrors.IsForbidden(err) {
		e.T.Fatalf("error = %v, want a refusal that says %q", err, texts)
	}
	wantSaid(e, err.Error(), texts...)
}

func TestATenantReadsTheGlobalCatalogAndNothingElseThere(t *testing.T) {
	e := harness.New(t)
	alice, global := newTenant(e, "alice", "edit"), client.InNamespace(harness.GlobalNamespace)
	for _, list := range []client.ObjectList{&v1.ServiceClassList{}, &v1.ServicePlanList{}} {
		e.Must(alice.api.List(t.Context(), list, global))
	}
	for _, list := range []client.ObjectList{
		&v1.ServiceBrokerList{}, &v1.ServiceInstanceList{}, &v1.ServiceBindingList{}, &corev1.SecretList{}, &corev1.ConfigMapList{}, &corev1.EventList{},
	} {
		wantForbidden(e, alice.api.List(t.Context(), list, global), "cannot list")
	}
	wantForbidden(e, alice.patch(&e.Plans(e.Broker.Object)[0], `{"status":{"restricted":false}}`), "cannot patch")
}

func TestATenantCannotReachAnotherNamespacesInstance(t *testing.T) {
	e := harness.New(t)
	alice, theirs := newTenant(e, "alice", "edit"), e.Instance("db")
	theirs.Namespace = e.NewNamespace("other")
	e.Create(theirs)
	e.WaitReady(theirs)
	wantForbidden(e, alice.patch(theirs, `{"spec":{"shareWith":[{"namespace":"`+e.Namespace+`"}]}}`), "cannot patch")

	binding := e.Binding("app", "db")
	binding.Spec.InstanceRef.Namespace = theirs.Namespace
	byID := e.Instance("by-id")
	byID.Spec.ExternalID = theirs.Status.ExternalID
	copied, forged := backUp(e, theirs), backUp(e, theirs)
	copied.Namespace, forged.Namespace, forged.Name = e.Namespace, e.Namespace, "forged"
	rewriteRecord(e, forged, func(r *record.Record) {
		r.Holder.Namespace, r.Holder.Name = forged.Namespace, forged.Name
		r.Resources[0].Seed, r.Resources[0].Adopted = record.Seed{}, theirs.Status.ExternalID
	})
	for obj, reason := range map[client.Object]condition.Reason{
		binding: condition.NotShared, byID: condition.NotGranted, copied: condition.Copied, forged: condition.NotGranted,
	} {
		e.Must(alice.create(obj))
		e.WaitStalled(obj, reason)
		e.Must(alice.api.Delete(t.Context(), obj))
		e.WaitGone(obj)
	}
	wantChanges(e, fb.Provision)
}

func TestATenantCannotWriteAStatus(t *testing.T) {
	e := harness.New(t)
	alice := newTenant(e, "alice", "edit")
	db := alice.order("db", fb.SmallPlan)
	e.WaitReady(db)
	db.Status.Record = ""
	wantForbidden(e, alice.api.Status().Update(t.Context(), db), "serviceinstances/status")
}
