package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestKubectlGetTellsTheStory(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	e.Bind("app", "db")
	typo := e.Instance("typo")
	typo.Spec.Plan = "smal"
	e.Create(typo)
	e.WaitStalled(typo, condition.PlanNotFound)

	table := e.Kubectl("get", "si,sb").OK() + e.Kubectl("get", "sbroker,sclass,splan", "-n", harness.GlobalNamespace).OK()
	for _, row := range []string{
		`^NAME CLASS PLAN READY STATUS .*AGE MESSAGE`,
		`/db OWN small True Provisioned `,
		`/typo OWN False PlanNotFound .* did you mean "small"`,
		`^NAME INSTANCE SECRET READY STATUS .*AGE MESSAGE`,
		`/app db app True Bound `,
		`/OWN http://127.0.0.1:\d+ True CatalogStored .* 1 class and 2 plans`,
		`^serviceclass\S+ OWN OWN 2 `,
		`^serviceplan\S+ OWN small true `,
	} {
		if !regexp.MustCompile("(?m)" + strings.NewReplacer("OWN", e.Namespace, " ", " +").Replace(row)).MatchString(table) {
			t.Errorf("no row matches %s", row)
		}
	}
	if t.Failed() {
		t.Log(table)
	}

	kinds := strings.Fields(e.Kubectl("get", "chandler", "-A", "-o", "jsonpath={.items[*].kind}").OK())
	slices.Sort(kinds)
	if got, want := slices.Compact(kinds), []string{"ServiceBinding", "ServiceBroker", "ServiceClass", "ServiceInstance", "ServicePlan"}; !slices.Equal(got, want) {
		t.Errorf("the category chandler has %q, want %q", got, want)
	}
}

func TestSpecIsNeverWrittenAndApplyingAgainChangesNothing(t *testing.T) {
	e := harness.Unregistered(t)
	manifest := brokerManifest(e) + `---
apiVersion: chandler.dev/v1
kind: ServiceInstance
metadata: {name: db, namespace: $NAMESPACE}
spec: {class: $CLASS, plan: small, parameters: {storageGB: 20}}
---
apiVersion: chandler.dev/v1
kind: ServiceBinding
metadata: {name: app, namespace: $NAMESPACE}
spec: {instanceRef: {name: db}}
`
	e.Create(e.Broker.Login)
	e.Apply(manifest, "--namespace=").OK()
	e.Kubectl("wait", "--for=condition=Ready", "--timeout="+harness.Timeout.String(), "serviceinstance/db", "servicebinding/app").OK()

	if out := e.Apply(manifest, "--namespace=").OK(); strings.Count(out, " unchanged\n") != 3 {
		t.Errorf("applying again said:\n%s", out)
	}
	// Server-side apply fails if another manager has claimed a field.
	e.Apply(manifest, "--namespace=", "--server-side").OK()
	e.KubectlWith(e.Kubectl("get", "si,sb", "-o", "yaml").OK(), "apply", "-f", "-").OK()

	db, app := e.Instance("db"), e.Binding("app", "db")
	for _, obj := range []client.Object{e.Broker.Object, db, app} {
		e.WaitReady(obj)
		if obj.GetGeneration() != 1 {
			t.Errorf("%s is at generation %d, so its spec was written", obj.GetName(), obj.GetGeneration())
		}
	}
	e.Remove(app, db)
	for kind, n := range map[faultybroker.Kind]int{faultybroker.Catalog: 1, faultybroker.Provision: 1, faultybroker.Update: 0, faultybroker.Bind: 1} {
		e.WantCalls(kind, n)
	}
}

func TestAPIServerRefusesWhatCanNeverWork(t *testing.T) {
	e := harness.Unregistered(t)
	try := func(kind, spec string) error {
		obj := &unstructured.Unstructured{}
		e.Must(obj.UnmarshalJSON([]byte(`{"apiVersion":"` + v1.GroupVersion.String() + `","kind":"` + kind + `","metadata":{"name":"x"},"spec":{` + spec + `}}`)))
		obj.SetNamespace(e.Namespace)
		return e.Client.Create(t.Context(), obj, client.DryRunAll)
	}
	refused := func(kind, spec, want string) {
		t.Helper()
		if err := try(kind, spec); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s {%s}: got %v, want a refusal that says %q", kind, spec, err, want)
		}
	}

	const url = `"url":"https://broker.example.com",`
	for _, field := range []string{"refreshInterval", "driftInterval", "timeout"} {
		for _, value := range []string{`"1d"`, `"10"`, `10`, `""`, `"soon"`, `"-1m"`, `"1ms"`, `"1 m"`, `"9999999999h"`, `"P1D"`} {
			refused("ServiceBroker", url+`"`+field+`":`+value, field)
		}
		for _, value := range []string{`"1s"`, `"1m30s"`, `"0.5h"`} {
			e.Must(try("ServiceBroker", url+`"`+field+`":`+value))
		}
	}
	refused("ServiceBroker", url+`"refreshInterval":"1d"`, "units: s, m, h")
	refused("ServiceBroker", url+`"timeout":"31m"`, "from 1s to 30m")
	refused("ServiceBroker", ``, "set url")
	refused("ServiceBroker", `"url":"broker.example.com"`, "must look like")
	refused("ServiceBroker", `"url":"https://broker.example.com?a=b"`, "must look like")
	refused("ServiceBroker", `"url":"https://me:pw@broker.example.com"`, "put it in a Secret")
	refused("ServiceBroker", url+`"provider":"nats"`, "only to the provider osb")
	refused("ServiceBroker", url+`"apiVersion":"3.0"`, `"2.17"`)
	refused("ServiceBroker", url+`"auth":{"basic":{"secretRef":{"name":"a"}},"bearer":{"secretRef":{"name":"a"}}}`, "spec.auth")
	refused("ServiceBroker", url+`"tls":{"insecureSkipVerify":true,"caBundle":"x"}`, "one or the other")
	refused("ServiceInstance", ``, "spec.class")
	refused("ServiceInstance", `"class":"a","parameters":"text"`, "spec.parameters")
	refused("ServiceInstance", `"class":"a","deletionPolicy":"Keep"`, `"Retain"`)
	refused("ServiceInstance", `"class":"a","maintenance":{}`, "exactly one of version and policy")
	refused("ServiceInstance", `"class":"a","parametersFrom":[{}]`, "exactly one of secretKeyRef and configMapKeyRef")
	refused("ServiceInstance", `"class":"a","parametersFrom":[{"secretKeyRef":{"name":"a","key":"b"},"path":"a.b"}]`, "JSON Pointer")
	refused("ServiceBinding", ``, "spec.instanceRef")
	refused("ServiceBinding", `"instanceRef":{"name":"a"},"secret":{"name":"Not_Valid"}`, "spec.secret.name")
}
