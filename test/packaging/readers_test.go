package packaging

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/test/harness"
)

// noBindingForEveryone refuses what GKE can be told to refuse.
const noBindingForEveryone = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: not-everyone}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [rolebindings, clusterrolebindings]}
  validations:
  - expression: "!has(object.subjects) || object.subjects.all(s, s.name != 'system:authenticated')"
    message: no binding for everyone
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: not-everyone}
spec: {policyName: not-everyone, validationActions: [Deny]}
`

func TestTheCatalogsReadersCanBeChosenWhereEveryoneIsForbidden(t *testing.T) {
	e := emptyCluster(t)
	e.Apply(noBindingForEveryone).OK()
	e.Eventually("the policy to be in force", func() bool {
		return e.Client.Create(t.Context(), &rbacv1.RoleBinding{
			ObjectMeta: e.Meta("probe"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
			Subjects: []rbacv1.Subject{{Kind: "Group", Name: "system:authenticated"}},
		}, client.DryRunAll) != nil
	})
	const ada, robot = "ada", "system:serviceaccount:ci:robot"
	wantReader := func(user string, allowed bool) {
		t.Helper()
		wantRights(e, user, []right{{"list serviceplans.chandler.dev", global, allowed}, {"list serviceclasses.chandler.dev", global, allowed}})
	}
	run := func(flags ...string) harness.Result {
		return e.Chandler(append([]string{"controller", "--metrics-bind-address=0", "--health-probe-bind-address=0"}, flags...)...)
	}

	run().Fails("no binding for everyone", "--catalog-readers")
	run("--catalog-readers=developers").Fails(`"developers"`, "Group:NAME")
	run("--catalog-readers=ServiceAccount:robot").Fails("NAMESPACE/NAME")
	run("--catalog-readers=User:ada", "--install-types=false").Fails("catalogReaders")

	controller := e.StartController(t, "--install-types", "--catalog-readers=User:ada,ServiceAccount:ci/robot")
	wantReader(ada, true)
	wantReader(robot, true)
	wantReader("anyone", false)
	controller.Stop(t)
	e.StartController(t, "--install-types", "--catalog-readers=").Stop(t)
	wantReader(ada, false)
	// With no flag, the readers stay as they are.
	e.StartController(t, "--install-types").Stop(t)
	wantReader("anyone", false)

	helm(e, "install", "chandler", chart, "--create-namespace", "--take-ownership", "--force-conflicts",
		"--set=catalogReaders[0].kind=User,catalogReaders[0].name=ada").OK()
	wantReader(ada, true)
	wantReader("anyone", false)
	helm(e, "upgrade", "chandler", chart, "--set-json=catalogReaders=[]").OK()
	wantReader(ada, false)
}
