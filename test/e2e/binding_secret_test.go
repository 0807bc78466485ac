package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// onceOnlyEnv has the instance db, at a broker that neither repeats credentials nor derives one binding from another.
func onceOnlyEnv(t *testing.T) *harness.Env {
	e := harness.Unregistered(t)
	e.Broker.Service.BindingsRetrievable = false
	for i := range e.Broker.Service.Plans {
		e.Broker.Service.Plans[i].BindingRotatable = false
	}
	e.Broker.SetCatalog(e.Broker.Service)
	e.Register(e.Broker)
	e.Provision("db")
	return e
}

func wantSecretEqual[T any](e *harness.Env, want, got T) {
	e.T.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		e.T.Fatalf("(-want +got):\n%s", diff)
	}
}

func awaitPassword(e *harness.Env, name, password string) {
	e.T.Helper()
	secret := e.Secret(name)
	e.WaitFor(secret, "the password", func() bool { return string(secret.Data["password"]) == password })
}

func TestSecretHoldsOddCredentialsExactly(t *testing.T) {
	e := onceOnlyEnv(t)
	e.Broker.OnBind(func(b *faultybroker.Binding) {
		b.Credentials = json.RawMessage(`{"a/b $c":"x","n":12345678901234567890,"l":[1,2],"o":{"k":1.0},"e":""}`)
	})
	app := e.Bind("app", "db")
	wantSecretEqual(e, map[string]string{
		"a_b__c": "x", "n": "12345678901234567890", "l": "[1,2]", "o": `{"k":1.0}`, "e": "",
		"type": e.Broker.Service.Name, "provider": e.Broker.Object.Name,
	}, e.Credentials(app))
	wantSecretEqual(e, 1, len(app.Status.Warnings))
}

func TestSecretIsReshapedAndRenamedWithNoCall(t *testing.T) {
	e := onceOnlyEnv(t)
	app, secret := e.Bind("app", "db"), e.Secret("app")
	e.Edit(secret, func() { secret.Labels["theirs"], secret.Annotations[corev1.LastAppliedConfigAnnotation] = "1", "{}" })
	uid, kind := secret.UID, corev1.SecretType("servicebinding.io/"+e.Broker.Service.Name)
	shape := func(spec v1.BindingSecret) { e.Edit(app, func() { app.Spec.Secret = spec }) }

	shape(v1.BindingSecret{
		Type: "sql", Omit: []string{"*", "provider"}, Template: map[string]v1.SecretTemplate{"AT": "{{ .host }}:{{ .port }}"},
		Labels: map[string]v1.LabelValue{"ours": "1"}, Annotations: map[string]string{"note": "1"},
	})
	e.WaitReady(app)
	good := map[string]string{"type": "sql", "AT": "db.invalid:5432"}
	wantSecretEqual(e, good, e.Credentials(app))
	e.Get(secret)
	wantSecretEqual(e, "11", secret.Labels["ours"]+secret.Annotations["note"])

	shape(v1.BindingSecret{Template: map[string]v1.SecretTemplate{"AT": "{{ .hots }}"}})
	e.WaitStalled(app, condition.RenderFailed, `"AT"`, "line 1, column 4", `"hots"`)
	wantSecretEqual(e, good, e.Credentials(app))
	wantSecretEqual(e, true, condition.IsReady(app.Status.CommonStatus))

	shape(v1.BindingSecret{})
	e.WaitReady(app)
	e.Get(secret)
	wantSecretEqual(e, []string{"", "", "1", "{}", string(uid), string(kind)}, []string{
		secret.Labels["ours"], secret.Annotations["note"], secret.Labels["theirs"],
		secret.Annotations[corev1.LastAppliedConfigAnnotation], string(secret.UID), string(secret.Type),
	})

	taken := e.Secret("taken", "k", "v")
	e.Create(taken)
	shape(v1.BindingSecret{Name: "taken"})
	e.WaitStalled(app, condition.SecretConflict, `"taken"`)
	wantSecretEqual(e, true, condition.IsReady(app.Status.CommonStatus))
	shape(v1.BindingSecret{Name: "moved"})
	e.WaitReady(app)
	awaitPassword(e, "moved", string(secret.Data["password"]))
	e.WaitGone(secret)
	wantSecretEqual(e, 1, e.Broker.Count(faultybroker.Bind, faultybroker.FetchBinding, faultybroker.Unbind))
}

func TestSecretTemplateThatDoesNotParseStopsTheBind(t *testing.T) {
	e := onceOnlyEnv(t)
	app := e.Binding("app", "db")
	app.Spec.Secret.Template = map[string]v1.SecretTemplate{"URL": "{{ .host"}
	e.Create(app)
	e.WaitStalled(app, condition.RenderFailed, `"URL", line 1`)
	e.WantCalls(faultybroker.Bind, 0)
}

func TestSecretsComeBackWithTheSameCredentials(t *testing.T) {
	e := onceOnlyEnv(t)
	app := e.Bind("app", "db")
	password, secret := e.Credentials(app)["password"], e.Secret("app")
	for range 5 {
		e.Delete(secret)
		start := time.Now()
		awaitPassword(e, "app", password)
		t.Logf("repaired in %s", time.Since(start))
	}
	e.Edit(secret, func() { secret.Labels, secret.Annotations, secret.Data = nil, nil, nil })
	awaitPassword(e, "app", password)
	e.Edit(secret, func() { secret.Immutable, secret.Data = new(true), nil })
	awaitPassword(e, "app", password)

	for _, owned := range secretsOfBinding(e, "app") {
		if private := owned.(*corev1.Secret); private.Name != "app" {
			e.Edit(private, func() { private.Immutable, private.Data = new(true), nil })
			e.WaitFor(private, "the reply", func() bool { return strings.Contains(string(private.Data["replies.json"]), password) })
		}
	}
	for range 3 {
		e.Kubectl("delete", "secrets", "--all", "--wait=false").OK()
		awaitPassword(e, "app", password)
		e.Eventually("both Secrets", func() bool { return len(secretsOfBinding(e, "app")) == 2 })
	}
	e.WaitReady(app)
	e.WantCalls(faultybroker.Bind, 1)
}

func TestSecretOfAnotherOrACopyIsNeverTouched(t *testing.T) {
	e := onceOnlyEnv(t)
	app, theirs := e.Bind("app", "db"), e.Secret("theirs", "k", "v")
	copied := backUp(e, e.Secret("app"))
	copied.Name = "copied"
	e.Create(theirs, copied)
	for _, secret := range []*corev1.Secret{theirs, copied} {
		rival := e.Binding(secret.Name, "db")
		e.Create(rival)
		e.WaitStalled(rival, condition.SecretConflict, "not Chandler's")
		e.Remove(rival)
	}
	e.Remove(app)
	for _, secret := range []*corev1.Secret{theirs, copied} {
		version := secret.ResourceVersion
		e.Get(secret)
		wantSecretEqual(e, version, secret.ResourceVersion)
	}
	e.WantCalls(faultybroker.Bind, 1)
}

func TestSecretNamedByTwoBindingsAtOnceGoesToOne(t *testing.T) {
	e := onceOnlyEnv(t)
	first, second := e.Binding("a", "db"), e.Binding("b", "db")
	first.Spec.Secret.Name, second.Spec.Secret.Name = "one", "one"
	e.Create(first, second)
	secret := e.Secret("one")
	e.WaitFor(secret, "the Secret", func() bool { return true })
	if secret.Labels["chandler.dev/binding"] == "b" {
		first, second = second, first
	}
	e.WaitReady(first)
	e.WaitStalled(second, condition.SecretConflict, `binding "`+first.Name+`"`)
	for range 3 {
		e.Delete(secret)
		awaitPassword(e, "one", string(secret.Data["password"]))
	}
	e.Remove(first)
	e.WaitReady(second)
	held, _ := e.Broker.Binding(second.Status.ExternalID)
	awaitPassword(e, "one", held.Password)
}

func TestSecretWriteThatIsRefusedLosesNoCredentials(t *testing.T) {
	e := onceOnlyEnv(t)
	hung := e.Broker.Next(faultybroker.Bind).AfterWork().Hang()
	app := e.Binding("app", "db")
	e.Create(app)
	e.WaitReached(hung)
	e.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $NAMESPACE}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NAMESPACE}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}]
  validations: [{expression: "false", message: no Secrets today}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $NAMESPACE}
spec: {policyName: $NAMESPACE, validationActions: [Deny]}
`).OK()
	e.Eventually("the policy", func() bool { return e.Kubectl("create", "secret", "generic", "probe", "--dry-run=server").Code != 0 })
	e.ExpectForbidden(e.Namespace, "no Secrets today")
	hung.Release()
	e.WaitReason(app, condition.WriteFailed, "no Secrets today")
	e.Kubectl("delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", e.Namespace).OK()
	e.WaitReady(app)
	awaitPassword(e, "app", e.Broker.Bindings()[0].Password)
	e.WantCalls(faultybroker.Bind, 1)
}

func TestSecretFollowsAnInstanceUpdate(t *testing.T) {
	e := harness.New(t)
	db, app := e.Provision("db"), e.Bind("app", "db")
	e.Broker.ChangeBinding(app.Status.ExternalID, func(b *faultybroker.Binding) { b.Credentials = json.RawMessage(`{"password":"moved"}`) })
	e.Edit(db, func() { db.Spec.Plan = faultybroker.LargePlan })
	awaitPassword(e, "app", "moved")
	e.WantCalls(faultybroker.Bind, 1)
}

func TestSecretManualAppliesAndBadShapesAreRefused(t *testing.T) {
	e := harness.New(t)
	page, err := os.ReadFile("../../docs/bindings.md")
	e.Must(err)
	var manifests []string
	for _, match := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		manifests = append(manifests, match[1])
	}
	wantSecretEqual(e, len(manifests), strings.Count(e.Apply(strings.Join(manifests, "---\n"), "--dry-run=server").OK(), "created"))
	for shape, want := range map[string]string{
		`{template: {"a b": x}}`: "a key is 1 to 253", `{labels: {"a b": x}}`: "a label's name",
		`{annotations: {chandler.dev/owner: x}}`: "Chandler's own", `{type: a, template: {type: b}}`: "not both",
	} {
		e.Apply("---\n"+`{apiVersion: chandler.dev/v1, kind: ServiceBinding, metadata: {name: a}, spec: {instanceRef: {name: a}, secret: `+shape+"}}", "--dry-run=server").Fails(want)
	}
	wantSaid(e, e.Kubectl("get", "crd", "-o", "name", "-l", "servicebinding.io/provisioned-service=true").OK(), "servicebindings.chandler.dev")
	wantSaid(e, e.Kubectl("get", "clusterrole", "-o", "name", "-l", "servicebinding.io/controller=true").OK(), "chandler-servicebinding")
}
