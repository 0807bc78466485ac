package compat

import (
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/test/harness"
)

const all = "*"

var dangerousVerbs = []string{"delete", "deletecollection", "impersonate"}

// A right is one verb on one resource. Any part but the verb may be all.
type right struct{ verb, group, resource, name, namespace string }

func (r right) String() string {
	return fmt.Sprintf("%s %s (group %q, name %s, namespace %s)", r.verb, r.resource, r.group, r.name, r.namespace)
}

func (r right) covers(other right) bool {
	covers := func(wide, narrow string) bool { return wide == all || wide == narrow }
	return r.verb == other.verb && covers(r.group, other.group) && covers(r.resource, other.resource) &&
		covers(r.name, other.name) && covers(r.namespace, other.namespace)
}

// dangerousRights returns what the cluster's roles let the controller's account delete or impersonate.
func dangerousRights(e *harness.Env) (rights []right) {
	account := controllerPod(e).ServiceAccountName
	isController := func(subject rbacv1.Subject, bindingNamespace string) bool {
		switch subject.Kind {
		case rbacv1.ServiceAccountKind:
			return subject.Name == account && (subject.Namespace == harness.SystemNamespace || subject.Namespace == "" && bindingNamespace == harness.SystemNamespace)
		case rbacv1.UserKind:
			return subject.Name == serviceaccount.MakeUsername(harness.SystemNamespace, account)
		}
		return subject.Name == user.AllAuthenticated || slices.Contains(serviceaccount.MakeGroupNames(harness.SystemNamespace), subject.Name)
	}
	grant := func(namespace string, role rbacv1.RoleRef, subjects []rbacv1.Subject) {
		if slices.ContainsFunc(subjects, func(subject rbacv1.Subject) bool { return isController(subject, namespace) }) {
			for _, rule := range rulesOf(e, namespace, role) {
				rights = append(rights, dangerousRightsIn(rule, namespace)...)
			}
		}
	}
	var everywhere rbacv1.ClusterRoleBindingList
	var local rbacv1.RoleBindingList
	e.Must(e.Client.List(e.T.Context(), &everywhere))
	e.Must(e.Client.List(e.T.Context(), &local))
	for _, binding := range everywhere.Items {
		grant(all, binding.RoleRef, binding.Subjects)
	}
	for _, binding := range local.Items {
		grant(binding.Namespace, binding.RoleRef, binding.Subjects)
	}
	return rights
}

func rulesOf(e *harness.Env, namespace string, ref rbacv1.RoleRef) []rbacv1.PolicyRule {
	if ref.Kind == "Role" {
		role := &rbacv1.Role{}
		e.Must(e.Client.Get(e.T.Context(), client.ObjectKey{Namespace: namespace, Name: ref.Name}, role))
		return role.Rules
	}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}
	e.Get(role)
	return role.Rules
}

func dangerousRightsIn(rule rbacv1.PolicyRule, namespace string) (rights []right) {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{all}
	}
	for _, verb := range dangerousVerbs {
		if !slices.Contains(rule.Verbs, verb) && !slices.Contains(rule.Verbs, all) {
			continue
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, name := range names {
					rights = append(rights, right{verb, group, resource, name, namespace})
				}
			}
		}
	}
	return rights
}

func wantNoNewRight(e *harness.Env, released, current []right) {
	if sample := (right{"delete", "", "secrets", all, all}); !slices.Contains(released, sample) {
		e.T.Errorf("the list of the release's rights is incomplete, since it lacks: %s", sample)
	}
	for _, r := range current {
		if !slices.ContainsFunc(released, func(old right) bool { return old.covers(r) }) {
			e.T.Errorf("the upgrade grants the controller a new right: %s", r)
		}
	}
}
