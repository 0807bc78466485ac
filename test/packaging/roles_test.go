package packaging

import (
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const global = harness.GlobalNamespace

// A right is "VERB RESOURCE[.GROUP][/SUBRESOURCE]" in a namespace, and whether a user has it.
type right struct {
	action, namespace string
	allowed           bool
}

// wantRights waits for each answer, since roles aggregate in the background. List what is allowed first.
func wantRights(e *harness.Env, user string, rights []right) {
	e.T.Helper()
	for _, r := range rights {
		verb, resource, _ := strings.Cut(r.action, " ")
		resource, subresource, _ := strings.Cut(resource, "/")
		resource, group, _ := strings.Cut(resource, ".")
		e.Eventually(fmt.Sprintf("%s to have %+v", user, r), func() bool {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: user, Groups: []string{"system:authenticated"},
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: r.namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource},
			}}
			e.Create(review)
			return review.Status.Allowed == r.allowed
		})
	}
}

func wantTenantRights(e *harness.Env) {
	e.T.Helper()
	own := e.Namespace
	// The highest role comes first: once it has aggregated, a refusal of the lower ones is final.
	for _, role := range []string{"admin", "edit", "view"} {
		e.Create(&rbacv1.RoleBinding{
			ObjectMeta: e.Meta(role), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "tenant-" + role}},
		})
		wantRights(e, "tenant-"+role, []right{
			{"list serviceinstances.chandler.dev", own, true},
			{"list serviceclasses.chandler.dev", global, true},
			{"list serviceplans.chandler.dev", global, true},
			{"create serviceinstances.chandler.dev", own, role != "view"},
			{"delete servicebindings.chandler.dev", own, role != "view"},
			{"abandon serviceinstances.chandler.dev", own, role == "admin"},
			{"abandon servicebindings.chandler.dev", own, role == "admin"},
			{"create servicebrokers.chandler.dev", own, role == "admin"},
			{"claim serviceinstances.chandler.dev", own, false},
			{"claim servicebindings.chandler.dev", own, false},
			{"patch serviceinstances.chandler.dev/status", own, false},
			{"update servicebindings.chandler.dev/status", own, false},
			{"patch servicebrokers.chandler.dev/status", own, false},
			{"create serviceclasses.chandler.dev", own, false},
			{"patch serviceplans.chandler.dev", own, false},
			{"get serviceplans.chandler.dev", "default", false},
			{"get servicebrokers.chandler.dev", global, false},
			{"get configmaps", global, false},
			{"get secrets", global, false},
		})
	}
}

func operatorRights(tenant string) []right {
	return []right{
		{"claim serviceinstances.chandler.dev", tenant, true},
		{"abandon servicebindings.chandler.dev", tenant, true},
		{"create servicebrokers.chandler.dev", global, true},
		{"create secrets", global, true},
		{"delete configmaps", global, true},
		{"get secrets", tenant, false},
		{"patch serviceinstances.chandler.dev/status", tenant, false},
	}
}

func controllerRights(tenant string) []right {
	return []right{
		{"create leases.coordination.k8s.io", harness.SystemNamespace, true},
		{"create leases.coordination.k8s.io", "kube-system", false},
		{"get leases.coordination.k8s.io", global, true},
		{"update leases.coordination.k8s.io", global, false},
		{"delete serviceinstances.chandler.dev", tenant, false},
		{"create pods", tenant, false},
		{"update customresourcedefinitions.apiextensions.k8s.io", "", false},
		{"create rolebindings.rbac.authorization.k8s.io", tenant, false},
	}
}

func TestInstallTypesServesAnEmptyClusterThatTheChartCanTakeOver(t *testing.T) {
	e := emptyCluster(t)
	controller := e.StartController(t, "--install-types")
	e.Register(e.Broker)
	instance := e.Provision("orders")
	binding := e.Bind("orders", "orders")
	wantTenantRights(e)
	e.Kubectl("get", "validatingadmissionpolicybinding", "deletion-protection.chandler.dev").OK()

	controller.Stop(t)
	helm(e, "install", "chandler", chart, "--create-namespace", "--take-ownership", "--force-conflicts").OK()

	// What it would install is being deleted, and only a running controller can let that end.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: global}}
	e.Delete(namespace)
	e.WaitGone(&rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: global, Name: "chandler-catalog-reader"}})
	e.Kubectl("delete", "crd", "servicebindings.chandler.dev", "serviceinstances.chandler.dev", "--wait=false").OK()
	e.WaitFor(binding, "its deletion", func() bool { return binding.DeletionTimestamp != nil })
	controller.Start(t)
	e.WaitGone(binding, instance)
	e.WantCalls(faultybroker.Deprovision, 0)
}
