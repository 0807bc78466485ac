package validate_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/chandler-catalog/chandler/internal/manifest"
	"github.com/chandler-catalog/chandler/internal/validate"
)

const dataCatalog = `{"services": [{"id": "pg", "name": "postgresql", "bindable": true, "plans": [
	{"id": "s", "name": "small", "schemas": {
		"service_instance": {"create": {"parameters": {"additionalProperties": false, "required": ["region"], "properties": {
			"region": {"enum": ["eu", "us"]}, "storageGB": {"type": "integer", "maximum": 100},
			"admin": {"type": "object", "required": ["password"], "properties": {"password": {"type": "string", "minLength": 12}}}}}}},
		"service_binding": {"create": {"parameters": {"properties": {"role": {"enum": ["read", "write"]}}}}}}},
	{"id": "l", "name": "large"},
	{"id": "a", "name": "archive", "bindable": false}]}]}`

func save(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func check(t *testing.T, text string, catalogs ...string) (validate.Report, error) {
	t.Helper()
	objects, readErr := manifest.Parse("f", []byte(text))
	return validate.Check(t.Context(), objects, readErr, validate.Options{Namespace: "shop", GlobalNamespace: "global", CatalogFiles: catalogs})
}

func object(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: chandler.dev/v1\nkind: Service%s\nmetadata: {name: %s}\nspec:\n  %s\n", kind, name, strings.ReplaceAll(spec, "\n", "\n  "))
}

func small(rest string) string {
	return object("Instance", "db", "class: postgresql\nplan: small\n"+rest)
}

var expectation = regexp.MustCompile(`# (error|warning): (.*)`)

// wantFindings expects a finding on each line with a comment such as "# error: TEXT", and no other.
func wantFindings(t *testing.T, text string, catalogs ...string) {
	t.Helper()
	report, err := check(t, text, catalogs...)
	if err != nil {
		t.Fatal(err)
	}
	got := report.Findings
	for i, line := range strings.Split(text, "\n") {
		want := expectation.FindStringSubmatch(line)
		if want == nil {
			continue
		}
		if len(got) == 0 || got[0].Line != i+1 || string(got[0].Severity) != want[1] || !strings.Contains(got[0].Message, want[2]) {
			t.Fatalf("want on line %d %s, got %+v", i+1, want[0], got)
		}
		got = got[1:]
	}
	if len(got) > 0 {
		t.Errorf("want no more findings, got %+v", got)
	}
}

func TestFindingsStandOnTheirLines(t *testing.T) {
	db := object("Instance", "db", "class: pg\nplan: large")
	bound := func(rest string) string { return db + object("Binding", "db", "instanceRef: {name: db}\n"+rest) }
	rules := strings.Replace(object("Broker", "data", `url: https://broker.example.com
offers:
- {namespaceSelector: {matchLabels: {tier: prod}}}
- {plans: [small], defaultPlan: small, defaultParameters: {region: eu}}`), "name: data", "name: data, namespace: global", 1)
	namespace := func(labels string) string {
		return "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {" + labels + "}}\n"
	}
	file := save(t, "data.json", dataCatalog)
	for name, text := range map[string]string{
		"sound":             small("parameters: {region: eu}") + object("Binding", "db", "instanceRef: {name: db}\nparameters: {role: read}"),
		"misspelt field":    small(`parameers: {region: eu} # error: unknown field spec.parameers; did you mean "parameters"?`),
		"field in a list":   bound("restart:\n- {kind: Deployment, name: a}\n- kind: Deployment\n  name: b\n  knid: c # error: did you mean \"kind\""),
		"lost indent":       db + "deletionPolicy: Retain # error: indent it below spec\n",
		"wrong type":        object("Instance", "db", "class: pg\nplan: 10 # error: spec.plan must be of type string; text that"),
		"enum":              small("deletionPolicy: retain # error: \"Delete\", \"Retain\""),
		"rule":              bound("rotation:\n  every: 30d # error: spec.rotation.every: must be a duration of at least 10s"),
		"key with dots":     bound("secret:\n  labels:\n    a: b\n    example.com/team: a b # error: should match"),
		"template":          bound("secret:\n  template:\n    A: a\n    B: '{{ .host' # error: B"),
		"class":             object("Instance", "db", "plan: small\nclass: postgres # error: did you mean \"postgresql\""),
		"plan":              object("Instance", "db", "class: pg\nplan: smal # error: did you mean \"small\""),
		"adopted":           object("Instance", "db", "class: pg\nexternalID: x\nplan: gone # warning: gone"),
		"parameters":        small("parameters: # error: /region is required\n  storageGB: 500 # error: at most 100\n  admn: {} # error: did you mean \"admin\""),
		"source of a value": small("parameters: {region: eu}\nparametersFrom: [{secretKeyRef: {name: s, key: k}, path: /admin/password}]"),
		"source of a number": small("parametersFrom: [{secretKeyRef: {name: s, key: k}, path: /storageGB}]\n" +
			"parameters: {region: eu} # error: must be of type integer"),
		"source of anything": small("parametersFrom: [{secretKeyRef: {name: s, key: k}}]\nparameters:\n  admin: {}\n  storageGB: 500 # error: at most 100"),
		"overlap":            small("parameters: {region: eu}\nparametersFrom:\n- secretKeyRef: {name: s, key: k}\n  path: /region # error: already set"),
		"bind parameters":    small("parameters: {region: eu}") + object("Binding", "b", "instanceRef: {name: db}\nparameters:\n  role: root # error: must be one of"),
		"not bindable":       object("Instance", "db", "class: pg\nplan: archive") + object("Binding", "b", "instanceRef: {name: db} # error: no credentials"),
		"no instance":        db + object("Binding", "b", "instanceRef: {name: dbb} # warning: did you mean \"db\""),
		"not shared":         db + object("Binding", "b, namespace: other", "instanceRef: {name: db, namespace: shop} # error: not shared"),
		"one Secret":         bound("") + object("Binding", "b", "instanceRef: {name: db}\nsecret: {name: db} # error: binding db, at f:"),
		"twice":              db + strings.Replace(db, "db}", "db} # warning: also at f:2", 1),
		"version":            strings.Replace(db, "/v1", "/v1beta1 # error: must be chandler.dev/v1", 1),
		"group":              strings.Replace(db, "chandler.dev/v1", "chandler.io/v1 # error: must be chandler.dev/v1", 1),
		"kind":               strings.Replace(db, "Instance", "Instannce # error: did you mean \"ServiceInstance\"", 1),
		"name":               strings.Replace(db, "db}", "My_DB} # error: metadata.name", 1),
		"another's kind":     "apiVersion: servicebinding.io/v1\nkind: ServiceBinding\nspec: {workload: {}}",
		"Service Catalog":    "apiVersion: servicecatalog.k8s.io/v1beta1 # warning: chandler migrate\nkind: ServiceInstance",
		"broken document":    "a: b\na: c # error: repeated\n" + object("Instance", "db", "class: pg\nplan: smal # error: small"),
		"defaults of offers": rules + namespace("") + object("Instance", "db", "class: pg"),
		"not offered":        rules + namespace("") + object("Instance", "db", "class: pg\nplan: large # error: not offered to this namespace"),
		"offered by label":   rules + namespace("tier: prod") + db,
		"labels not known":   rules + db,
		"bad offer":          object("Broker", "data", "url: https://broker.example.com\noffers: [{defaultPlan: tiny}] # error: defaultPlan"),
	} {
		t.Run(name, func(t *testing.T) { wantFindings(t, text, file) })
	}
}

func TestALoginInAURLIsNotRepeated(t *testing.T) {
	report, err := check(t, object("Broker", "b", "url: https://me:hunter2@broker.example.com"))
	if got := fmt.Sprint(report.Findings); err != nil || !strings.Contains(got, "must not hold a login") || strings.Contains(got, "hunter2") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestCatalogFiles(t *testing.T) {
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(dataCatalog, "\n", "\r\n"))) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	wantFindings(t, object("Instance", "db", "class: pg\nplan: smal # error: small"), save(t, "data.json", wide))

	two := []string{save(t, "a.json", dataCatalog), save(t, "b.json", dataCatalog)}
	wantFindings(t, object("Instance", "x", "plan: large\nclass: pg # error: several brokers")+object("Instance", "z", "class: pg\nplan: large\nbroker: {name: b}"), two...)

	report, err := check(t, small(""), save(t, "c.json", strings.Replace(dataCatalog, `"maximum": 100`, `"maximum": "100"`, 1)))
	if err != nil || len(report.Caveats) != 1 || !strings.Contains(report.Caveats[0], "create schema is not enforced") {
		t.Errorf("want a caveat for the broken schema alone, got %q, %v", report.Caveats, err)
	}

	for content, want := range map[string]string{"<html>": "--catalog takes", `{"error": "Unauthorized"}`: `no "services"`, small(""): "lacks Chandler's classes", "": "empty"} {
		if _, err := check(t, small(""), save(t, "c.json", content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want an error with %q, got %v", content, want, err)
		}
	}
}

func TestRealCatalogsCanBeCheckedAgainst(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(cmp.Or(os.Getenv("CHANDLER_CORPUS"), t.TempDir()), "catalogs", "*.json"))
	if len(files) == 0 {
		t.Skip("CHANDLER_CORPUS is not set")
	}
	for _, file := range files {
		wantFindings(t, object("Instance", "db", "class: no-such-class # error: Classes: "), file)
	}
}
