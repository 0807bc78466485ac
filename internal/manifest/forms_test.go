package manifest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/chandler-catalog/chandler/internal/manifest"
)

// inFolder saves files, given as names and contents in turn, and makes their folder the working directory.
func inFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.MkdirAll(filepath.Dir(files[i]), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func thing(name, spec string) string {
	return "apiVersion: a/v1\nkind: Thing\nmetadata: {name: " + name + "}\nspec:\n" + spec
}

func TestEachOverlayIsBuiltAndKeepsTheLinesOfItsSources(t *testing.T) {
	inFolder(t,
		"base/kustomization.yaml", "resources: [db.yaml]\nconfigMapGenerator: [{name: c, files: [data.json]}]",
		"base/data.json", `{"not": "a manifest"}`,
		"base/db.yaml", thing("db", "  class: pg\n  plan: small\n"),
		"prod/kustomization.yml", "resources: [../base]\nnamePrefix: prod-\npatches: [{path: plan.yaml}]",
		"prod/plan.yaml", thing("db", "  plan: large\n"),
		"test/Kustomization", "bases: [../base]\npatchesJson6902: [{path: ops.yaml, target: {group: a, version: v1, kind: Thing, name: db}}]",
		"test/ops.yaml", "- {op: replace, path: /spec/plan, value: tiny}",
		"test/loose.yaml", thing("loose", "  plan: own\n"),
	)
	objects, err := manifest.Read([]string{"."}, nil)
	var got []string
	for _, o := range objects {
		if o.Kind != "ConfigMap" {
			got = append(got, fmt.Sprintf("%s %s %s %s", o.Overlay, o.Where("spec", "class"), o.Where("spec", "plan"), o.JSON))
		}
	}
	want := []string{
		`prod base/db.yaml:5 prod/plan.yaml:5 {"apiVersion":"a/v1","kind":"Thing","metadata":{"name":"prod-db"},"spec":{"class":"pg","plan":"large"}}`,
		`test base/db.yaml:5 base/db.yaml:6 {"apiVersion":"a/v1","kind":"Thing","metadata":{"name":"db"},"spec":{"class":"pg","plan":"tiny"}}`,
		` test/loose.yaml:4 test/loose.yaml:5 {"apiVersion":"a/v1","kind":"Thing","metadata":{"name":"loose"},"spec":{"plan":"own"}}`,
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}

	objects, err = manifest.Read([]string{"base/kustomization.yaml", "base/db.yaml", "prod/plan.yaml", "test/ops.yaml"}, nil)
	if len(objects) != 3 || !objects[0].IsKustomization() || objects[1].IsPatch || !objects[2].IsPatch || !strings.Contains(fmt.Sprint(err), "test/ops.yaml:1: this is a JSON patch") {
		t.Errorf("read one by one, the files give %q and %v", summary(objects), err)
	}
}

func TestAKustomizationThatCannotBeBuiltHereIsReadFileByFile(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a remote file was fetched") }))
	defer server.Close()
	bomb := "a0: &a0 [x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for base, want := range map[string]string{
		"resources: [" + server.URL + "/a.yaml]":                           "remote address",
		"patches: [{path: " + server.URL + "/a.yaml}]":                     "remote address",
		"secretGenerator: [{name: s, files: [k=" + server.URL + "/a]}]":    "remote address",
		"helmCharts: [{name: a}]":                                          "Helm chart or a plugin",
		"resources: [absent.yaml]":                                         "absent.yaml",
		"resorces: []":                                                     "resorces",
		"resources: [bomb.yaml]":                                           "aliases",
		fmt.Sprintf("patches: [{patch: %q, target: {kind: Thing}}]", bomb): "aliases",
	} {
		inFolder(t, "base/kustomization.yaml", base, "base/bomb.yaml", bomb, "app/kustomization.yaml", "resources: [../base, db.yaml]", "app/db.yaml", thing("db", ""))
		objects, err := manifest.Read([]string{"app"}, nil)
		if err != nil || len(objects) != 2 || objects[0].Name != "db" || !strings.Contains(objects[1].NotBuilt, want) {
			t.Errorf("%.60s: got %+v and %v", base, objects, err)
		}
	}
}

func TestWhatSvcatPrintsGetsItsKinds(t *testing.T) {
	item := func(namespace, spec string) string {
		return "{metadata: {name: x, namespace: '" + namespace + "'}, spec: {" + spec + "}, status: {}}"
	}
	instance, binding := item("a", "externalID: i, updateRequests: 0"), item("a", "instanceRef: {name: x}, secretName: x")
	const broker, class, plan = "url: u, relistBehavior: Duration", "externalName: c, bindable: true", "externalName: p, free: false"
	for printed, want := range map[string]string{
		instance: "ServiceInstance",
		"{metadata: {}, items: [" + binding + ", {apiVersion: a/v1, kind: Own}]}": "ServiceBinding Own",
		"{metadata: {}, items: null}":                           "",
		"[" + item("", broker) + ", " + item("a", broker) + "]": "ClusterServiceBroker ServiceBroker",
		"[" + item("", class) + ", " + item("a", class) + "]":   "ClusterServiceClass ServiceClass",
		"[" + item("", plan) + ", " + item("a", plan) + "]":     "ClusterServicePlan ServicePlan",
	} {
		asJSON, _ := yaml.YAMLToJSON([]byte(printed))
		asYAML, _ := yaml.JSONToYAML(asJSON)
		for _, text := range [][]byte{asJSON, asYAML} {
			objects, err := manifest.Parse("f", text)
			var kinds []string
			for _, o := range objects {
				if kinds = append(kinds, o.Kind); o.Kind != "Own" && o.APIVersion != manifest.ServiceCatalogAPIVersion {
					t.Errorf("%s has the apiVersion %q", o.Kind, o.APIVersion)
				}
			}
			if err != nil || strings.Join(kinds, " ") != want {
				t.Errorf("%s: got %q and %v", text, kinds, err)
			}
		}
	}
	if _, err := manifest.Parse("f", []byte("metadata: {name: x}\nspec: {instanceRef: {name: x}}")); !strings.Contains(fmt.Sprint(err), "has no apiVersion") {
		t.Errorf("a manifest that only lacks its kind gives %v", err)
	}
}

func TestNumbersThatKubernetesWouldRoundHaveTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		thing("x", "  other: &n 123456789012345678901234\n  p:\n    a: 9007199254740993\n    b: [0.12345678901234567891]\n    c: '12345678901234567890'\n    d: *n\n"): "[f:8 f:10]",
		thing("x", "  <<: {p: {a: 12_345_678_901_234_567_890}}\n"):                                     "[f:5]",
		`{"apiVersion":"a/v1","kind":"A","spec":{"p":{"a":1.5,` + "\n" + `"b":12345678901234567890}}}`: "[f:2]",
	} {
		objects, err := manifest.Parse("f", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(objects[0].RoundedNumbers("spec", "p")); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestIndentationOfNoBreakSpacesIsNotReadAsKeys(t *testing.T) {
	if _, err := manifest.Parse("f", []byte(thing("x", "\u00a0\u00a0plan: small"))); !strings.Contains(fmt.Sprint(err), "f:5: YAML reads this indentation") {
		t.Errorf("got %v", err)
	}
}
