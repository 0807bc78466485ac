package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/harness"
)

// newOrderer returns a user who may write instances and bindings, and touch nothing else.
// The role edit would not do: it reads and writes every Secret.
func newOrderer(e *harness.Env) *tenant {
	e.T.Helper()
	u := newTenant(e, "orderer", "chandler-edit")
	e.Eventually("the policies to be in force", func() bool {
		instance := e.Instance("trial")
		instance.Spec.ParametersFrom = secretSources(1)
		return u.create(instance, client.DryRunAll) != nil && u.create(e.Binding("trial", "db"), client.DryRunAll) != nil
	})
	return u
}

func secretSources(n int) (sources []v1.ParameterSource) {
	for i := range n {
		sources = append(sources, v1.ParameterSource{SecretKeyRef: harness.Key(fmt.Sprint("s", i), "k")})
	}
	return sources
}

func TestNamingASecretNeedsTheRightToReadIt(t *testing.T) {
	e := harness.New(t)
	u := newOrderer(e)
	try := func(sources ...v1.ParameterSource) error {
		instance := e.Instance("db")
		instance.Spec.ParametersFrom = sources
		return u.create(instance, client.DryRunAll)
	}
	e.Must(try())
	for i := range 8 {
		wantForbidden(e, try(secretSources(8)...), fmt.Sprint("secrets/s", i), "the right to get it in namespace "+e.Namespace)
		u.grant("get", "", "secrets", fmt.Sprint("s", i))
	}
	e.Must(try(append(secretSources(8), secretSources(8)...)...))
	settings := v1.ParameterSource{ConfigMapKeyRef: harness.Key("s0", "k")}
	wantForbidden(e, try(settings), "configmaps/s0")
	u.grant("get", "", "configmaps")
	e.Must(try(append(secretSources(8), settings)...))
	wantForbidden(e, try(secretSources(32)...), "more than 8", "get all secrets")
	u.grant("get", "", "secrets")
	e.Must(try(secretSources(32)...))
}

func TestAnEditorOfOneNamespaceCannotSendAnothersSecret(t *testing.T) {
	e := harness.New(t)
	alice, db := newTenant(e, "alice", "edit"), e.Instance("db")
	db.Spec.ParametersFrom = []v1.ParameterSource{{SecretKeyRef: harness.Key(e.Broker.Login.Name, "password"), Path: "/password"}}
	e.Must(alice.create(db))
	e.WaitReason(db, condition.ParametersUnavailable, "does not exist")
	wantChanges(e)
}

func TestUnchangedReferencesNeedNoRightUntilTheyAreSentElsewhere(t *testing.T) {
	e := harness.New(t)
	u, db, app := newOrderer(e), e.Instance("db"), e.Binding("app", "db")
	db.Spec.ParametersFrom, app.Spec.ParametersFrom = secretSources(1), secretSources(1)
	e.Create(db)
	wantForbidden(e, u.annotate(db, v1.RecordAnnotation, "{}"), "secrets/s0")
	e.Create(e.Secret("s0", "k", "{}"), app)
	e.WaitReady(db, app)

	e.Must(u.patch(db, `{"metadata":{"labels":{"team":"a"}},"spec":{"plan":"large"}}`))
	e.Must(u.patch(app, `{"spec":{"rotation":{"every":"720h"}}}`))
	for _, spec := range []string{
		`{"class":"other"}`, `{"broker":{"name":"other"}}`,
		`{"parametersFrom":[{"secretKeyRef":{"name":"s0","key":"other"}}]}`,
		`{"parametersFrom":[{"secretKeyRef":{"name":"s0","key":"k"},"path":"/shown"}]}`,
	} {
		wantForbidden(e, u.patch(db, `{"spec":`+spec+`}`), "secrets/s0")
	}
	u.grant("*", "", "secrets", "app")
	u.grant("create", "", "secrets")
	wantForbidden(e, u.patch(app, `{"spec":{"instanceRef":{"name":"other"}}}`), "secrets/s0")
	e.Must(u.patch(db, `{"spec":{"parametersFrom":null}}`))
}

func TestRedirectingABrokerNeedsTheRightToReadItsSecrets(t *testing.T) {
	e := harness.Unregistered(t)
	u := newOrderer(e)
	u.grant("*", "chandler.dev", "servicebrokers")
	broker := e.Broker.Object.DeepCopy()
	broker.Namespace, broker.Spec.Suspend = e.Namespace, true
	broker.Spec.TLS = &v1.BrokerTLS{CASecretRef: &v1.LocalReference{Name: "ca"}}
	login := "secrets/" + e.Broker.Login.Name
	wantForbidden(e, u.create(broker), login)
	e.Create(broker)

	e.Must(u.patch(broker, `{"spec":{"timeout":"30s"}}`))
	for spec, want := range map[string]string{
		`{"url":"` + e.Broker.URL() + `/other"}`:                        login,
		`{"tls":{"caSecretRef":null,"insecureSkipVerify":true}}`:        login,
		`{"auth":{"basic":null,"bearer":{"secretRef":{"name":"tok"}}}}`: "secrets/tok",
	} {
		wantForbidden(e, u.patch(broker, `{"spec":`+spec+`}`), want)
	}
	u.grant("get", "", "secrets", e.Broker.Login.Name)
	move := `{"spec":{"url":"` + e.Broker.URL() + `/other"}}`
	wantForbidden(e, u.patch(broker, move), "secrets/ca")
	u.grant("get", "", "secrets", "ca")
	e.Must(u.patch(broker, move))

	tokenURL := func(path string) string {
		return `{"spec":{"auth":{"basic":null,"oauth2":{"secretRef":{"name":"client"},"tokenURL":"` + e.Broker.URL() + path + `"}}}}`
	}
	e.Must(newTenant(e, "ada", "admin").patch(broker, tokenURL("/token")))
	wantForbidden(e, u.patch(broker, tokenURL("/other")), "secrets/client")
	wantForbidden(e, u.patch(broker, `{"spec":{"tls":{"clientCertSecretRef":{"name":"cert"}}}}`), "secrets/cert")
}

func TestABindingNeedsTheRightsToWhatItWrites(t *testing.T) {
	e := harness.Unregistered(t)
	u, app := newOrderer(e), e.Binding("app", "db")
	wantForbidden(e, u.create(app), "create secrets", "patch secrets/app")
	u.grant("create", "", "secrets")
	u.grant("patch", "", "secrets", "app")
	e.Must(u.create(app))
	wantForbidden(e, u.patch(app, `{"spec":{"secret":{"name":"other"}}}`), "patch secrets/other")

	for _, step := range []struct {
		spec, want, group, resource string
		verbs                       []string
	}{
		{`{"secret":{"template":{"a":"b"}}}`, "get secrets/app", "", "secrets", []string{"get"}},
		{`{"restart":[{"kind":"StatefulSet","name":"shop"}]}`, "statefulsets/shop", "apps", "statefulsets", []string{"patch"}},
		{`{"expose":{"service":{}}}`, "create and patch services", "", "services", []string{"create", "patch"}},
		{`{"expose":{"ingress":{"host":"shop.example.com"}}}`, "patch ingresses", "networking.k8s.io", "ingresses", []string{"patch", "create"}},
		{`{"expose":{"serviceMonitor":{}}}`, "patch servicemonitors", "monitoring.coreos.com", "servicemonitors", []string{"create", "patch"}},
	} {
		for _, verb := range step.verbs {
			wantForbidden(e, u.patch(app, `{"spec":`+step.spec+`}`), step.want)
			u.grant(verb, step.group, step.resource)
		}
		e.Must(u.patch(app, `{"spec":`+step.spec+`}`))
	}
	e.Must(newTenant(e, "bystander", "chandler-edit").patch(app, `{"spec":{"rotation":{"every":"720h"}}}`))
}

func TestRestartIsCheckedByNameAndByKind(t *testing.T) {
	e := harness.Unregistered(t)
	u := newOrderer(e)
	u.grant("*", "", "secrets")
	try := func(n int) error {
		app := e.Binding("app", "db")
		for i := range n {
			kind := []v1.WorkloadKind{v1.WorkloadDeployment, v1.WorkloadStatefulSet, v1.WorkloadDaemonSet}[i%3]
			app.Spec.Restart = append(app.Spec.Restart, v1.Workload{Kind: kind, LocalReference: v1.LocalReference{Name: fmt.Sprint("w", i)}})
		}
		return u.create(app, client.DryRunAll)
	}
	resources := []string{"deployments", "statefulsets", "daemonsets"}
	for i := range 8 {
		name := fmt.Sprint("w", i)
		wantForbidden(e, try(8), resources[i%3]+"/"+name, "the right to patch it")
		u.grant("patch", "apps", resources[i%3], name)
	}
	e.Must(try(8))
	for _, resource := range resources {
		wantForbidden(e, try(16), "more than 8")
		u.grant("patch", "apps", resource)
	}
	e.Must(try(16))
}

func TestClaimingAndAbandoningNeedTheirOwnVerbs(t *testing.T) {
	e := harness.New(t)
	newOrderer(e)
	editor, admin := newTenant(e, "alice", "edit"), newTenant(e, "ada", "admin")
	operator := newTenant(e, "olga", "chandler-operator")
	for resource, obj := range map[string]client.Object{"serviceinstances": e.Provision("db"), "servicebindings": e.Bind("app", "db")} {
		uid := string(obj.GetUID())
		e.Must(editor.annotate(obj, v1.AbandonAnnotation, "the-uid-in-a-backup"))
		wantForbidden(e, editor.annotate(obj, v1.AbandonAnnotation, uid), "the right to abandon "+resource)
		e.Must(admin.annotate(obj, v1.AbandonAnnotation, uid))
		e.Must(editor.annotate(obj, corev1.LastAppliedConfigAnnotation, "{}"))
		wantForbidden(e, admin.annotate(obj, v1.ClaimAnnotation, uid), "the right to claim "+resource)
		e.Must(operator.annotate(obj, v1.ClaimAnnotation, uid))
	}
}
