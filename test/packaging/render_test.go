package packaging

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/chandler-catalog/chandler/internal/brokers/postgres"
	"github.com/chandler-catalog/chandler/test/harness"
)

// render runs helm template, which needs no cluster, with these values in YAML.
func render(t *testing.T, values string) (manifests string, refusal error) {
	t.Helper()
	if err := provideHelm(); err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), helmScript, "template", "chandler", chart,
		"--namespace", harness.SystemNamespace, "--kube-version", "1.34", "--values", "-")
	cmd.Stdin, cmd.Stderr = strings.NewReader(values), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), nil
}

func objectsOf(t testing.TB, manifests string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		obj := &unstructured.Unstructured{}
		if err := decoder.Decode(&obj.Object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		if obj.Object != nil {
			objects = append(objects, obj)
		}
	}
}

func TestHelmRefusesTheConfigurationsThatTheBrokerRefuses(t *testing.T) {
	t.Parallel()
	plan := func(fields string) string { return `{plans: [{name: a, connectionLimit: 5, ` + fields + `}]}` }
	// Each has the text that Helm's refusal must hold, or none if it is valid.
	for config, fault := range map[string]string{
		`{}`: "",
		plan(`statementTimeout: 1m30s, bindingLifetime: 596523h, extensions: [citext]`): "",
		plan(`statementTimeout: 1.5ms, bindingLifetime: ""`):                            "",
		plan(`costs: [{amount: {usd: 9.5}, unit: MONTHLY}]`):                            "",
		`{capacity: {connections: auto, databases: 2000000}, plainPasswords: true}`:     "",

		`{capacity: {connections: all}}`:            "config/capacity/connections",
		plan(`costs: [{amount: 5, unit: MONTHLY}]`): "costs/0/amount",
		`{plan: []}`:                       "'plan'",
		`{plans: []}`:                      "config/plans",
		`{plans: [{name: a}]}`:             "connectionLimit",
		`{server: {port: "5432"}}`:         "config/server/port",
		`{service: {name: "a b"}}`:         "config/service/name",
		`{server: {certificates: ca.crt}}`: "config/server/certificates",
		`{server: {certificates: "-----BEGIN CERTIFICATE----- -----BEGIN PRIVATE KEY-----"}}`:   "config/server/certificates",
		`{plans: [{name: a, connectionLimit: 1}, {name: a, connectionLimit: 2}]}`:               `plans[1] has the name "a"`,
		`{plans: [{name: a, id: x, connectionLimit: 1}, {name: b, id: x, connectionLimit: 2}]}`: `plans[1] has the id "x"`,
		plan(`conectionLimit: 5`):        "conectionLimit",
		plan(`statementTimeout: 30 sec`): "statementTimeout",
		plan(`statementTimeout: 36000m`): "from 1ms to 596h",
		plan(`statementTimeout: 0s`):     "statementTimeout",
		plan(`bindingLifetime: 30d`):     "bindingLifetime",
		plan(`bindingLifetime: 0.01m`):   "bindingLifetime",
		plan(`bindingLifetime: -1h`):     "bindingLifetime",
	} {
		if _, err := postgres.ParseConfig([]byte(config)); (err == nil) != (fault == "") {
			t.Errorf("%s: the broker says %v", config, err)
		}
		for _, values := range []string{"postgres: {enabled: true, dsnSecret: a, config: %s}", "postgresBrokers: {more: {dsnSecret: a, config: %s}}"} {
			if _, err := render(t, fmt.Sprintf(values, config)); (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
				t.Errorf("%s: want the fault %q, got %v", fmt.Sprintf(values, config), fault, err)
			}
		}
	}
}

func TestHelmRefusesBrokersThatWouldCollide(t *testing.T) {
	t.Parallel()
	for brokers, fault := range map[string]string{
		`{more: {}}`:                     "set postgresBrokers.more.dsnSecret",
		`{Not_Valid: {dsnSecret: b}}`:    "Not_Valid",
		`{more: {dsnSecret: b, dsn: c}}`: "'dsn'",
		`{more: {dsnSecret: a, stateDatabase: chandler_broker}}`: "its own stateDatabase",
		`{more: {dsnSecret: b, tlsSecret: chandler-postgres}}`:   "makes the Secret chandler-postgres itself",
	} {
		if _, err := render(t, "postgres: {enabled: true, dsnSecret: a}\npostgresBrokers: "+brokers); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%s: want the fault %q, got %v", brokers, fault, err)
		}
	}
}

func TestAFurtherBrokerInheritsOnlyItsSize(t *testing.T) {
	t.Parallel()
	manifests, err := render(t, `
postgres: {replicas: 3, loginSecret: production-only, offers: [{maxInstances: 7}]}
postgresBrokers:
  plain: {dsnSecret: a}
  paused: {dsnSecret: b, replicas: 0, register: false}
  unused: {enabled: false}`)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, obj := range objectsOf(t, manifests) {
		if kind := obj.GetKind(); kind == "Deployment" || kind == "ServiceBroker" {
			replicas, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "replicas")
			offers, _, _ := unstructured.NestedSlice(obj.Object, "spec", "offers")
			got = append(got, fmt.Sprint(obj.GetName(), " ", replicas, " ", offers))
		}
	}
	const want = "chandler 2 [], chandler-postgres-paused 0 [], chandler-postgres-plain 3 [], postgres-plain <nil> []"
	if strings.Join(got, ", ") != want || strings.Contains(manifests, "production-only") {
		t.Errorf("want %s, and not the other broker's login; got %q", want, got)
	}
}
