package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func manifestOf(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: chandler.dev/v1, kind: Service%s, metadata: {name: %s}, spec: {%s}}\n", kind, name, spec)
}

// validateLines checks manifests of one line each, so that the nth is on line 2n-1.
func validateLines(e *harness.Env, manifests []string, args ...string) harness.Result {
	e.T.Helper()
	return e.Run(strings.Join(manifests, "---\n"), harness.Binary(e.T), append([]string{"validate", "-f", "-", "-n", e.Namespace}, args...)...)
}

func TestValidateRefusesWhatTheAPIServerDoes(t *testing.T) {
	e := harness.New(t)
	order := "class: " + e.Broker.Service.Name + ", plan: small, "
	var manifests []string
	for kind, specs := range map[string][]string{
		"Instance": {
			order, "", order + "paln: x", order + "parameters: {anything: [1]}", order + "parameters: [1]", order + "parameters: null",
			order + "deletionProtection: 'true'", order + "deletionProtection: yes", order + "maintenance: {}", order + "externalID: 'a b'",
			order + "shareWith: [{namespace: a}, {namespace: a}]", order + "parametersFrom: [{path: /a}]", order + "broker: data",
		},
		"Binding": {
			"instanceRef: {name: db}", "instanceRef: {name: DB}", "instanceRef: {name: db}, rotation: {every: 30d}", "instanceRef: {name: db}, rotation: {every: 720h}",
			"instanceRef: {name: db}, secret: {labels: {a b: c}}", "instanceRef: {name: db}, secret: {omit: [a, a]}", "instanceRef: {name: db}, restart: [null]",
			"instanceRef: {name: db}, expose: {service: {ports: [{port: 80}]}}", "instanceRef: {name: db}, expose: {service: {ports: [{port: 1e12}]}}",
			"instanceRef: {name: db}, expose: {service: {}, ingress: {host: 10.0.0.1, port: 80}}",
		},
		"Broker": {"url: 'https://broker.invalid'", "", "url: broker.invalid", "provider: nats", "url: 'https://broker.invalid', timeout: 1h", "url: 'https://broker.invalid', auth: {}"},
	} {
		for i, spec := range specs {
			manifests = append(manifests, manifestOf(kind, fmt.Sprint("o", i), spec))
		}
	}
	for _, name := range []string{"db", "Db", "a, labels: {v: 1}", "b, lables: {}", "c, labels: {a b: c}", "'', generateName: d-"} {
		manifests = append(manifests, manifestOf("Instance", name, order))
	}
	var report struct {
		Findings []struct {
			Line              int
			Severity, Message string
		}
	}
	e.Must(json.Unmarshal([]byte(validateLines(e, manifests, "-o", "json").Stdout), &report))
	refused := map[int]string{}
	for _, f := range report.Findings {
		if f.Severity == "error" {
			refused[f.Line/2] = f.Message
		}
	}
	for i, text := range manifests {
		obj := &unstructured.Unstructured{}
		e.Must(yaml.Unmarshal([]byte(text), &obj.Object))
		obj.Object["metadata"].(map[string]any)["namespace"] = e.Namespace
		if err := e.Client.Create(t.Context(), obj, client.DryRunAll, client.FieldValidation("Strict")); (err != nil) != (refused[i] != "") {
			t.Errorf("%sthe API server says %v, and validate %q", text, err, refused[i])
		}
	}
}

func TestValidateKnowsTheClustersCatalogAndServices(t *testing.T) {
	e := harness.Unregistered(t)
	service := e.Broker.Service
	service.Plans[0].Schemas = faultybroker.Schemas(`{"required": ["region"]}`, `{"additionalProperties": false, "properties": {"size": {"maximum": 9}}}`, "")
	e.Broker.SetCatalog(service)
	e.Register(e.Broker)
	db := e.Instance("db")
	db.Spec.Parameters = harness.JSON(`{"region": "eu"}`)
	e.Create(db)
	e.WaitReady(db)
	small := "class: " + service.Name + ", plan: small, "
	faulty := []string{manifestOf("Instance", "new", small), manifestOf("Binding", "b", "instanceRef: {name: absent}")}
	required := "<stdin>:1: error: ServiceInstance " + e.Namespace + "/new: parameter /region is required\n"
	wantOutput := func(result harness.Result, texts ...string) {
		t.Helper()
		result.Fails(fmt.Sprintf("%d error", len(texts)))
		for _, text := range texts {
			if !strings.Contains(result.Stdout, text) {
				t.Errorf("want %q in:\n%s", text, result.Stdout)
			}
		}
	}
	wantOutput(validateLines(e, faulty), required, "neither in these files nor in the cluster")

	// An export serves where there is no cluster.
	export := filepath.Join(t.TempDir(), "catalog.yaml")
	e.Must(os.WriteFile(export, []byte(e.Kubectl("get", "serviceclasses,serviceplans", "-A", "-o", "yaml", "--field-selector", "spec.broker="+e.Broker.Object.Name).OK()), 0o600))
	offline := []string{"--catalog", export, "--kubeconfig", filepath.Join(t.TempDir(), "absent")}
	wantOutput(validateLines(e, faulty, offline...), required)
	validateLines(e, faulty[1:], offline...).OK()
	validateLines(e, faulty[1:], append(offline, "--strict")...).Fails("1 warning")
	validateLines(e, nil, offline...).Fails("no objects")

	// A plan that has left the catalog takes no new instances, and its old ones stay valid.
	service.Plans = service.Plans[1:]
	e.Publish(e.Broker, service)
	wantOutput(validateLines(e, []string{
		manifestOf("Instance", "db", small+"parameters: {region: eu, size: 5}"), manifestOf("Binding", "b", "instanceRef: {name: db}"), faulty[0],
	}), ":5: error: ServiceInstance "+e.Namespace+`/new: plan "small" has left`)
	wantOutput(validateLines(e, []string{manifestOf("Instance", "db", small+"parameters: {region: us, size: 10}"), manifestOf("Instance", "db", "class: other")}),
		"/region to change", "/size must be at most 9", "cannot become another")
	e.WantCalls(faultybroker.Provision, 1)
}
