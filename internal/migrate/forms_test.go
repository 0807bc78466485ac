package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/chandler-catalog/chandler/internal/manifest"
)

func wantYAML(t *testing.T, result Converted, want string) {
	t.Helper()
	got, _ := yaml.YAMLToJSON(result.YAML)
	wanted, err := yaml.YAMLToJSON([]byte(want))
	if diff := cmp.Diff(string(wanted), string(got)); err != nil || diff != "" {
		t.Errorf("%v %q\n%s", err, result.Faults, diff)
	}
}

func wantLine(t *testing.T, lines []string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(lines, "\n"), part) {
			t.Errorf("want %q in %q", part, lines)
		}
	}
}

func TestAnOverlayConvertsWholeAndItsPatchConvertsAlone(t *testing.T) {
	dir := t.TempDir()
	convert := func(patch string, names ...string) Converted {
		t.Helper()
		for name, content := range map[string]string{
			"kustomization.yaml": "resources: [db.yaml]\npatches: [{path: patch.yaml}]", "patch.yaml": patch,
			"db.yaml": doc("ServiceInstance", "spec: {clusterServiceClassExternalName: db, clusterServicePlanExternalName: small}"),
		} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		for i, name := range names {
			names[i] = filepath.Join(dir, name)
		}
		objects, err := manifest.Read(names, nil)
		if err != nil {
			t.Fatal(err)
		}
		return Convert(objects, "global", "")
	}
	const head = "apiVersion: chandler.dev/v1\nkind: ServiceInstance\nmetadata: {name: x, namespace: shop}\n"
	large := doc("ServiceInstance", "spec: {clusterServicePlanExternalName: large, parameters: {gone: null}}")
	wantYAML(t, convert(doc("ServiceInstance", "spec: {clusterServicePlanExternalName: large}"), "."), head+"spec: {class: db, plan: large}")
	wantYAML(t, convert(large, "patch.yaml"), head+"spec: {plan: large, parameters: {gone: null}}")
	wantYAML(t, convert(doc("ServiceInstance", "$patch: delete"), "patch.yaml"), head+"$patch: delete")
	wantLine(t, convert(large, "db.yaml", "patch.yaml").Faults, "would pass for a whole object")
	wantLine(t, convert(doc("ServiceInstance", "spec: {parametersFrom: null}"), "patch.yaml").Faults, "spec.parametersFrom: removes a field")
	wantLine(t, convert(doc("ServiceBinding", "spec: {secretTransforms: []}"), "patch.yaml").Faults, "spec.secretTransforms: cannot be converted apart")
}

func TestATemplateStaysOneAndItsBrokerStaysGlobal(t *testing.T) {
	const head = "apiVersion: template.openshift.io/v1\nkind: Template\nmetadata: {name: t}\n"
	result := convertText(t, head+`parameters: [{name: NAME, required: true}]
objects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: "${NAME}"}}
- {apiVersion: servicecatalog.k8s.io/v1beta1, kind: ClusterServiceBroker, metadata: {name: b}, spec: {url: "${URL}"}}
- {apiVersion: servicecatalog.k8s.io/v1beta1, kind: ServiceInstance, metadata: {name: "${NAME}"}, spec: {clusterServiceClassExternalName: db, parameters: {size: "${{SIZE}}"}}}`)
	wantYAML(t, result, head+`parameters:
- {name: NAME, required: true}
- {name: CHANDLER_GLOBAL_NAMESPACE, value: global, description: The namespace of the brokers that serve the whole cluster}
objects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: "${NAME}"}}
- {apiVersion: chandler.dev/v1, kind: ServiceBroker, metadata: {name: b, namespace: "${CHANDLER_GLOBAL_NAMESPACE}"}, spec: {url: "${URL}"}}
- {apiVersion: chandler.dev/v1, kind: ServiceInstance, metadata: {name: "${NAME}"}, spec: {class: db, parameters: {size: "${{SIZE}}"}}}`)
	if result.Notes != nil || result.Orders != 1 {
		t.Errorf("got %d orders and the notes %q", result.Orders, result.Notes)
	}

	result = convertText(t, head+"objects:\n- {apiVersion: servicecatalog.k8s.io/v1beta1, kind: ClusterServiceBroker, metadata: {name: b}, spec: {url: 'http://b', caBundle: '${CA}'}}")
	wantLine(t, result.Faults, "in.yaml:5: ClusterServiceBroker b: spec.caBundle")
	wantLine(t, result.Notes, "oc process --local -f in.yaml")
}

func TestParametersThatBreakTheirSchemaPointToTheBrokersSetting(t *testing.T) {
	const schema = `{required: [zone], properties: {public: {type: string}, pin: {format: password, minLength: 9}}}`
	catalog := doc("ClusterServiceClass", "spec: {externalID: x, externalName: db}") + "---\n" +
		doc("ClusterServicePlan", "spec: {externalID: p, externalName: loose, clusterServiceClassRef: {name: x}, instanceCreateParameterSchema: "+schema+", serviceBindingCreateParameterSchema: "+schema+"}")
	instance := func(rest string) string {
		return "---\n" + doc("ServiceInstance", "spec: {clusterServiceClassExternalName: db, clusterServicePlanExternalName: loose, "+rest+"}")
	}
	result := convertText(t, catalog+instance("parameters: {zone: a, public: false, pin: hush}")+"---\n"+doc("ServiceBinding", "spec: {instanceRef: {name: x}}"))
	wantLine(t, result.Notes, "/public must be of type string (got false)", "spec.schemaValidation to Warn", "/pin holds a password",
		`ServiceBinding x: spec.parameters: they do not fit the schema of plan "loose" (/zone is required)`)
	if result.YAML == nil || result.Unchecked != 0 || strings.Contains(strings.Join(result.Notes, ""), "hush") {
		t.Errorf("got %+v", result)
	}
	if result = convertText(t, catalog+instance("parametersFrom: [{secretKeyRef: {name: s, key: k}}]")); strings.Contains(strings.Join(result.Notes, ""), "do not fit") {
		t.Errorf("a value that a Secret may hold is reported: %q", result.Notes)
	}
	if result = convertText(t, instance("parameters: {public: false}")); result.Unchecked != 1 {
		t.Errorf("with no schema, %d objects count as unchecked", result.Unchecked)
	}
}

func TestANumberThatWouldBeRoundedIsNotConverted(t *testing.T) {
	instance := func(number string) Converted {
		return convertText(t, doc("ServiceInstance", "spec:\n  serviceClassName: c\n  parameters:\n    id: "+number))
	}
	wantLine(t, instance("12345678901234567890").Faults, "in.yaml:7: ServiceInstance x: spec.parameters: this number has more digits", "spec.parametersFrom")
	// An export holds what the broker got.
	if exported := instance("12345678901234567000"); !strings.Contains(string(exported.YAML), "id: 12345678901234567000") {
		t.Errorf("got %+v", exported)
	} else {
		wantLine(t, exported.Notes, "will not send these in a new request")
	}
}
