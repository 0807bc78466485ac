package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// wantBound runs chandler bind db, and compares the new binding's spec. It returns what the command said beside its result.
func wantBound(e *harness.Env, name, flags string, want v1.ServiceBindingSpec) string {
	e.T.Helper()
	result := typed(e, "bind db --name "+name+" "+flags)
	result.OK()
	binding := e.Binding(name, "db")
	want.InstanceRef = binding.Spec.InstanceRef
	e.Get(binding)
	if diff := cmp.Diff(want, binding.Spec); diff != "" {
		e.T.Errorf("bind %s (-want +got):\n%s", flags, diff)
	}
	return result.Stderr
}

func TestBindHasFlagsForRestartRotationAndExpose(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	if said := wantBound(e, "plain", "", v1.ServiceBindingSpec{}); said != "" {
		t.Errorf("credentials that never change got the remark %q", said)
	}
	wantBound(e, "named", "--restart deploy/web,StatefulSet/jobs --restart deployment.apps/web --overlap 0s --expose-name orders-db --wait", v1.ServiceBindingSpec{
		Restart: []v1.Workload{
			{Kind: v1.WorkloadDeployment, LocalReference: v1.LocalReference{Name: "web"}},
			{Kind: v1.WorkloadStatefulSet, LocalReference: v1.LocalReference{Name: "jobs"}},
		},
		Rotation: &v1.Rotation{Overlap: harness.Duration(0)}, Expose: &v1.Expose{Service: &v1.ExposedService{Name: "orders-db"}},
	})
	e.Get(&corev1.Service{ObjectMeta: e.Meta("orders-db")})
	wantWords(t, wantBound(e, "monthly", "--rotate-every 720h --expose", v1.ServiceBindingSpec{
		RestartAll: new(true), Rotation: &v1.Rotation{Every: harness.Duration(720 * time.Hour)}, Expose: &v1.Expose{Service: &v1.ExposedService{}},
	}), "replaced every 30d", "is then restarted")

	for flags, want := range map[string]string{
		"--restart web": "deployment/NAME", "--restart cronjob/a": "deployment/NAME", "--restart none,all": "none cannot",
		"--rotate-every 30d": "720h for 30 days", "--rotate-every 1s": "at least 10s", "--overlap=-1s": "give a duration",
		"--expose-name Orders": "lower-case",
	} {
		typed(e, "bind db "+flags).Fails(want)
	}
}

func TestBindSaysThatCredentialsExpireAndHasTheirUsersRestarted(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Service.Plans[0].Metadata = json.RawMessage(`{"bindingLifetime":"720h"}`)
	e.Broker.SetCatalog(e.Broker.Service)
	e.Register(e.Broker)
	e.Provision("db")
	wantWords(t, wantBound(e, "app", "", v1.ServiceBindingSpec{RestartAll: new(true)}), "expire after 30d", "is then restarted")
	wantWords(t, wantBound(e, "short", "-p lifetime=12h", v1.ServiceBindingSpec{RestartAll: new(true), Parameters: harness.JSON(`{"lifetime":"12h"}`)}), "expire after 12h")
	if said := wantBound(e, "reloaded", "--restart none", v1.ServiceBindingSpec{RestartAll: new(false)}); strings.Contains(said, "restarted") {
		t.Errorf("--restart none got the remark %q", said)
	}

	// Someone who may not patch workloads still gets a binding.
	e.Create(&rbacv1.Role{ObjectMeta: e.Meta("binder"), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"", v1.GroupVersion.Group}, Resources: []string{"*"}, Verbs: []string{"*"}},
	}}, &rbacv1.RoleBinding{
		ObjectMeta: e.Meta("binder"), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "binder"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "binder"}},
	})
	e.Eventually("the binder's rights", func() bool { return e.Kubectl("auth", "can-i", "create", "secrets", "--as", "binder").Code == 0 })
	wantWords(t, wantBound(e, "limited", "--as binder", v1.ServiceBindingSpec{}), "warning: the credentials expire after 30d", "no pod is restarted")
}

func TestBindWarnsOfAnExpiryThatOnlyTheBrokersReplyShows(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	e.Broker.OnBind(func(b *fb.Binding) { b.ExpiresAt = time.Now().Add(100*time.Hour + 30*time.Minute) })
	wantWords(t, wantBound(e, "app", "--wait", v1.ServiceBindingSpec{}), "warning: the credentials expire after 4d4h", `"restartAll":true`)
}

func TestDescribeShowsUntilWhenOldCredentialsAreValid(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	expiry := time.Now().Add(90 * time.Minute).UTC().Truncate(time.Second)
	e.Broker.OnBind(func(b *fb.Binding) { b.ExpiresAt = expiry })
	app := e.Bind("app", "db")
	old := app.Status.ExternalID
	typed(e, "rotate app --wait").OK()
	e.WaitFor(app, "the overlap", func() bool {
		return len(app.Status.OldCredentials) == 1 && app.Status.OldCredentials[0].RevokeAt != nil
	})
	end := app.Status.OldCredentials[0].RevokeAt.UTC()
	if left := time.Until(end); left < 50*time.Minute || left > time.Hour {
		t.Errorf("the default overlap ends in %s", left)
	}
	wantWords(t, typed(e, "describe binding app").OK(), "Old credentials: "+old+", valid until "+end.Format(time.RFC3339))

	e.Edit(app, func() { app.Spec.Rotation = &v1.Rotation{Overlap: harness.Duration(5 * time.Hour)} })
	e.WaitFor(app, "a longer overlap", func() bool { return app.Status.OldCredentials[0].RevokeAt.After(expiry) })
	wantWords(t, typed(e, "describe binding app").OK(), old+", valid until "+expiry.Format(time.RFC3339))

	e.Edit(app, func() { app.Spec.Rotation.Overlap = harness.Duration(0) })
	e.WaitFor(app, "the revocation", func() bool { return len(app.Status.OldCredentials) == 0 })
	e.WantCalls(fb.Unbind, 1)
	e.WaitEvent(app, condition.Revoked, old)
}

func TestATenantsTreeHasNoWarningAboutBrokers(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	tree := e.Chandler(append([]string{"tree"}, asViewer(e)...)...)
	if wantWords(t, tree.OK(), "instance db"); tree.Stderr != "" {
		t.Errorf("got %q", tree.Stderr)
	}
}
