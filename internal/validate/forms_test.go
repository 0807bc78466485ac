package validate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/manifest"
	"github.com/chandler-catalog/chandler/internal/validate"
)

const loginCatalog = `{"services": [{"id": "s", "name": "demo", "plans": [{"id": "p", "name": "alt", "schemas": {"service_instance": {"create": {"parameters": {
	"properties": {"size": {"type": "string"}, "login": {"oneOf": [
		{"required": ["pin"], "properties": {"pin": {"type": "string", "format": "password", "minLength": 6}}},
		{"required": ["sso"], "properties": {"sso": {"type": "boolean"}}}]}}}}}}}]}]}`

func TestPasswordsLongNumbersAndLooseSchemasAreReported(t *testing.T) {
	file := save(t, "data.json", loginCatalog)
	demo := func(parameters string) string {
		return object("Instance", "db", "class: demo\nparameters:\n  "+parameters)
	}
	broker := func(rest string) string {
		return object("Broker", "data, namespace: global", "url: https://broker.example.com\n"+rest)
	}
	template := func(parameter string) string {
		return "apiVersion: template.openshift.io/v1\nkind: Template\nparameters: [" + parameter + "]\nobjects:\n" +
			"- apiVersion: chandler.dev/v1\n  kind: ServiceInstance\n  metadata: {name: db}\n  spec:\n    class: demo\n    parameters: {size: '${{SIZE}}'}"
	}
	for name, text := range map[string]string{
		"password":         demo("login:\n    pin: '123456' # warning: /login/pin holds a password"),
		"rounded number":   demo("id: 12345678901234567890 # error: spec.parametersFrom names"),
		"rounded fraction": demo("ratio: 0.12345678901234567891 # error: more digits than Kubernetes keeps"),
		"exported number":  object("Instance", "db", "class: demo\nparameters: {id: 12345678901234567000} # error: the number at /id"),
		"exact number":     demo("id: 9223372036854775807"),
		"rounded default":  broker("offers:\n- defaultParameters: {id: 12345678901234567890} # error: more digits"),
		"enforced schema":  broker("") + demo("size: 5 # error: must be of type string"),
		"advisory schema":  broker("schemaValidation: Warn") + demo("size: 5 # warning: sent anyway"),
		"template":         template("{name: SIZE, value: '5'}") + " # error: must be of type string (got 5)",
		"open template":    template("{name: SIZE}"),
		"svcat":            "metadata: {name: db} # warning: chandler migrate\nspec: {updateRequests: 0}\nstatus: {}",
	} {
		t.Run(name, func(t *testing.T) { wantFindings(t, text, file) })
	}
	report, err := check(t, demo("login: {pin: hush}"), file)
	if got := fmt.Sprint(report); err != nil || strings.Contains(got, "hush") || !strings.Contains(got, "length of at least 6") || !strings.Contains(got, "spec.schemaValidation") {
		t.Errorf("got %s and %v", got, err)
	}
}

func TestEachOverlayIsCheckedAsItIsBuilt(t *testing.T) {
	dir := t.TempDir()
	const overlay = "resources: [../base]\npatches: [{path: plan.yaml}]"
	for name, content := range map[string]string{
		"base/kustomization.yaml": "resources: [db.yaml]",
		"base/db.yaml":            object("Instance", "db", "class: pg") + object("Binding", "db", "instanceRef: {name: db}"),
		"a/kustomization.yaml":    overlay, "a/plan.yaml": object("Instance", "db", "plan: large"),
		"b/kustomization.yaml": overlay, "b/plan.yaml": object("Instance", "db", "plan: larg"),
		"c/kustomization.yaml": overlay, "c/plan.yaml": object("Instance", "db", "plan: archive"),
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	objects, unread := manifest.Read([]string{dir}, nil)
	report, err := validate.Check(t.Context(), objects, unread, validate.Options{Namespace: "shop", GlobalNamespace: "global", CatalogFiles: []string{save(t, "data.json", dataCatalog)}})
	var got []string
	for _, f := range report.Findings {
		got = append(got, fmt.Sprintf("%s:%d", strings.TrimPrefix(f.File, dir), f.Line))
	}
	// The misspelt plan, and the binding to the plan that gives no credentials.
	if err != nil || report.Checked != 6 || strings.Join(got, " ") != "/b/plan.yaml:6 /base/db.yaml:12" {
		t.Errorf("got %+v and %v", report, err)
	}
}
