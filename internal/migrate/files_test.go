package migrate

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/credentials"
	"github.com/chandler-catalog/chandler/internal/manifest"
	"github.com/chandler-catalog/chandler/osb"
)

// doc returns an old object named x, whose fields after the metadata start on line 4.
func doc(kind, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: x, namespace: shop}\n%s\n", oldAPIVersion, kind, rest)
}

func convertText(t *testing.T, text string) Converted {
	t.Helper()
	objects, err := manifest.Parse("in.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return Convert(objects, "global", "")
}

func TestSpecsConvert(t *testing.T) {
	const pem = "-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n"
	hashed := strings.Repeat("a", 30) + "-" + strings.Repeat("0", 32)
	for _, c := range []struct{ name, in, spec, note string }{
		{"a cluster's broker", doc("ClusterServiceBroker", "spec:\n  url: https://b\n  relistDuration: 15m\n  authInfo: {basic: {secretRef: {name: login, namespace: ops}}}\n  caBundle: "+base64.StdEncoding.EncodeToString([]byte(pem))),
			fmt.Sprintf("{url: 'https://b', refreshInterval: 15m0s, auth: {basic: {secretRef: {name: login}}}, tls: {caBundle: %q}}", pem), "in.yaml:7: ClusterServiceBroker x: spec.authInfo: a login must be beside its broker: copy Secret login from namespace ops to global"},
		{"a namespace's broker", doc("ServiceBroker", "spec: {url: 'http://b', insecureSkipTLSVerify: true, authInfo: {bearer: {secretRef: {name: login}}}}"),
			"{url: 'http://b', auth: {bearer: {secretRef: {name: login}}}, tls: {insecureSkipVerify: true}}", "--private-broker-networks"},
		{"manual relisting", doc("ClusterServiceBroker", "spec: {url: 'http://b', relistBehavior: Manual}"), "{url: 'http://b'}", "Manual has no equivalent"},
		{"restrictions", doc("ClusterServiceBroker", `spec: {url: 'http://b', catalogRestrictions: {serviceClass: ["spec.externalName in (a, b, c)", "spec.externalName in (b, c)", "name!=z41z"], servicePlan: ["spec.free=true", "spec.externalID notin (p)"]}}`),
			"{url: 'http://b', offers: [{classes: [A], exclude: true}, {plans: [p], exclude: true}, {classes: [b, c], free: true}]}", ""},
		{"restrictions that nothing meets", doc("ClusterServiceBroker", `spec: {url: 'http://b', catalogRestrictions: {servicePlan: ["spec.free=true", "spec.free=false"]}}`),
			"{url: 'http://b', offers: [{exclude: true}]}", "nothing is offered"},
		{"external names", doc("ServiceInstance", "spec: {clusterServiceClassExternalName: db, clusterServicePlanExternalName: '5.7', parameters: {big: 9007199254740993, word: 'no'}, parametersFrom: [{secretKeyRef: {name: s, key: k}}]}"),
			"{class: db, plan: '5.7', parameters: {big: 9007199254740993, word: 'no'}, parametersFrom: [{secretKeyRef: {name: s, key: k}}]}", ""},
		{"external ids", doc("ServiceInstance", "spec: {clusterServiceClassExternalID: C, clusterServicePlanExternalID: P}"), "{class: C, plan: P}", ""},
		{"object names", doc("ServiceInstance", "spec: {clusterServiceClassName: az7azure, clusterServicePlanName: az5fzb}"), "{class: azure, plan: a_b}", ""},
		{"a namespace's external names", doc("ServiceInstance", "spec: {serviceClassExternalName: db, servicePlanExternalName: small}"), "{class: db, plan: small}", ""},
		{"a namespace's external ids", doc("ServiceInstance", "spec: {serviceClassExternalID: C, servicePlanExternalID: P}"), "{class: C, plan: P}", ""},
		{"a namespace's object names", doc("ServiceInstance", "spec: {serviceClassName: c, servicePlanName: p}"), "{class: c, plan: p}", ""},
		{"a hashed name with its class", doc("ServiceInstance", "spec: {serviceClassName: "+hashed+"}") + "---\n" + strings.Replace(doc("ServiceClass", "spec: {externalID: LONG}"), "name: x", "name: "+hashed, 1),
			"{class: LONG}", "makes classes and plans"},
		{"an export", doc("ServiceInstance", "spec: {clusterServiceClassExternalName: db, externalID: id-1}\nstatus: {conditions: [{type: Ready, status: 'True'}]}"), "{class: db, externalID: id-1}", "stalls until"},
		{"two ways at once", doc("ServiceInstance", "spec: {clusterServiceClassExternalName: db, clusterServiceClassName: other}"), "{class: db}", `"db" is used, and ["other"] left out`},
		{"an exported broker", doc("ClusterServiceBroker", "spec: {url: 'http://b'}\nstatus: {conditions: [{type: Ready, status: 'True'}]}"), "{url: 'http://b'}", "in.yaml:5: ClusterServiceBroker x: status: left out"},
		{"an unknown way to relist", doc("ClusterServiceBroker", "spec: {url: 'http://b', relistBehavior: manual}"), "{url: 'http://b'}", "only Duration and Manual"},
		{"two transforms in one item", doc("ServiceBinding", "spec: {instanceRef: {name: db}, secretTransforms: [{removeKey: {key: a}, addKey: {key: b, stringValue: c}}]}"),
			"{instanceRef: {name: db}, secret: {template: {b: c}}}", "only addKey counts, as in Service Catalog, and removeKey is left out"},
		{"an unfit name", strings.Replace(doc("ServiceInstance", "spec: {serviceClassName: c}"), "name: x", "name: My DB", 1), "{class: c}", `metadata.name: Kubernetes will refuse "My DB"`},
		{"an unfit namespace", strings.Replace(doc("ServiceInstance", "spec: {serviceClassName: c}"), "shop", "' shop '", 1), "{class: c}", `metadata.namespace: Kubernetes will refuse " shop "`},
		{"a misspelt field", doc("ServiceInstance", "spec:\n  clusterServiceClassExternalName: db\n  parameter: {a: 1}"), "{class: db}", "in.yaml:6: ServiceInstance x: spec.parameter: left out"},
		{"a binding", doc("ServiceBinding", "spec: {instanceRef: {name: db}, secretName: s, secretTransforms: [{renameKey: {from: a, to: B}}, {addKey: {key: c, jsonPathExpression: 'x:{.d.e[1]}'}}]}"),
			`{instanceRef: {name: db}, secret: {name: s, omit: [a], template: {B: '{{ index . "a" | optional }}', c: 'x:{{ index . "d" "e" 1 }}'}}}`, ""},
		{"another Secret's keys", doc("ServiceBinding", "spec:\n  instanceRef: {name: db}\n  secretTransforms:\n  - addKeysFrom: {secretRef: {namespace: a, name: b}}"),
			"{instanceRef: {name: db}}", "in.yaml:7: ServiceBinding x: spec.secretTransforms.0.addKeysFrom: has no equivalent"},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := convertText(t, c.in)
			var got, want struct{ Spec json.RawMessage }
			if err := yaml.Unmarshal(result.YAML, &got); err != nil || result.Faults != nil {
				t.Fatal(err, result.Faults)
			}
			if err := yaml.Unmarshal([]byte("spec: "+c.spec), &want); err != nil {
				t.Fatal(err)
			}
			if string(got.Spec) != string(want.Spec) {
				t.Errorf("got  %s\nwant %s", got.Spec, want.Spec)
			}
			if notes := strings.Join(result.Notes, "\n"); !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
				t.Errorf("want the note %q, got %q", c.note, notes)
			}
		})
	}
}

func TestAFaultNamesItsPlaceAndLeavesNoOutput(t *testing.T) {
	sound := "---\n" + doc("ServiceBinding", "spec: {instanceRef: {name: db}}")
	for in, want := range map[string]string{
		doc("ServiceInstance", "spec: {}"): "in.yaml:4: ServiceInstance x: spec: names no class",
		doc("ServiceInstance", "spec:\n  serviceClassExternalName: db\n  servicePlanExternalName: 5.7"):             "in.yaml:6: ServiceInstance x: spec.servicePlanExternalName: cannot be of the type number; it must be text",
		doc("ServiceInstance", "spec: {serviceClassName: "+strings.Repeat("a", 30)+"-"+strings.Repeat("0", 32)+"}"): "is a hash",
		doc("ServiceInstance", "spec: {serviceClassName: c, parameters: [1]}"):                                      "must be an object",
		doc("ServiceInstances", "spec: {}"): `no such kind; did you mean "ServiceInstance"?`,
		doc("ServiceBinding", "spec: {instanceRef: {name: db}, secretTransforms: [{addKey: {key: a, value: 'not 64'}}]}"): "is not base64",
		doc("ClusterServiceBroker", "spec: {url: 'https://u:p@b'}"):                                                       "holds a login",
		doc("ClusterServiceBroker", "spec: {url: 'https://b', caBundle: AAAA}"):                                           "is not PEM",
		doc("ClusterServiceBroker", "spec: {url: 'https://b', catalogRestrictions: {serviceClass: [colour=red]}}"):        "cannot be converted",
		strings.Replace(doc("ServiceInstance", ""), "v1beta1", "v1alpha1", 1):                                             "can be converted",
	} {
		if result := convertText(t, in+sound); result.YAML != nil || len(result.Faults) != 1 || !strings.Contains(result.Faults[0], want) {
			t.Errorf("%s: want the one fault %q, got %q and %q", in, want, result.Faults, result.YAML)
		}
	}
}

func TestTheDeletionPolicyReachesManifestsThatHaveNoID(t *testing.T) {
	objects, err := manifest.Parse("in.yaml", []byte(doc("ServiceInstance", "spec: {serviceClassName: c}")+"---\n"+doc("ServiceBinding", "spec: {instanceRef: {name: x}}")))
	if got := string(Convert(objects, "global", v1.DeletionPolicyRetain).YAML); err != nil || strings.Count(got, "deletionPolicy: Retain") != 2 {
		t.Errorf("%v\n%s", err, got)
	}
}

func TestLoginsOfOneNameStayApart(t *testing.T) {
	broker := func(name, namespace string) string {
		return "---\n" + strings.Replace(doc("ClusterServiceBroker", "spec: {url: 'http://b', authInfo: {basic: {secretRef: {name: auth, namespace: "+namespace+"}}}}"), "name: x", "name: "+name, 1)
	}
	result := convertText(t, broker("c", "one")+broker("b", "two")+broker("a", "one"))
	var got []string
	for document := range strings.SplitSeq(string(result.YAML), "---\n") {
		var b v1.ServiceBroker
		if err := yaml.Unmarshal([]byte(document), &b); err != nil {
			t.Fatal(err)
		}
		got = append(got, b.Spec.Auth.Basic.SecretRef.Name)
	}
	if diff := cmp.Diff([]string{"auth", "b-login", "auth"}, got); diff != "" || !strings.Contains(result.Notes[1], "from namespace two to global as b-login") {
		t.Errorf("%q\n%s", result.Notes, diff)
	}
}

func TestOtherKindsPassThroughAsWritten(t *testing.T) {
	const other = "# Mine.\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a} # Kept.\n"
	result := convertText(t, other+"---\n# The database.\n"+doc("ServiceInstance", "spec: {serviceClassName: c}"))
	want := other + "---\n# The database.\napiVersion: chandler.dev/v1\nkind: ServiceInstance\nmetadata:\n  name: x\n  namespace: shop\nspec:\n  class: c\n"
	if diff := cmp.Diff(want, string(result.YAML)); diff != "" || result.Orders != 1 {
		t.Errorf("%d orders\n%s", result.Orders, diff)
	}
	if again := convertText(t, want); string(again.YAML) != want {
		t.Errorf("converting twice gave:\n%s", again.YAML)
	}
}

// Transforms run in order, each on the last one's result. Templates must arrive at the same Secret.
func TestAnyChainOfTransformsGivesTheSameKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	keys := []string{"a", "b", "c-d", "E", "F"}
	for range 1000 {
		want := map[string]string{"a": "1", "b": "{{ two }}", "c-d": "3"}
		reply, _ := json.Marshal(want)
		var transforms []string
		for range random.IntN(7) {
			key, other := keys[random.IntN(len(keys))], keys[random.IntN(len(keys))]
			value, present := want[other]
			switch kind := random.IntN(5); {
			case kind == 0:
				delete(want, key)
				transforms = append(transforms, fmt.Sprintf("{removeKey: {key: %s}}", key))
			case kind == 1:
				want[key] = "{{ text }}\n"
				transforms = append(transforms, fmt.Sprintf("{addKey: {key: %s, stringValue: %q}}", key, want[key]))
			case kind == 2:
				want[key] = "\xff\x00"
				transforms = append(transforms, fmt.Sprintf("{addKey: {key: %s, value: /wA=}}", key))
			case kind == 3:
				if present {
					want[key] = value
					delete(want, other)
				}
				transforms = append(transforms, fmt.Sprintf("{renameKey: {from: %s, to: %s}}", other, key))
			case present:
				want[key] = "<" + value + ">"
				transforms = append(transforms, fmt.Sprintf("{addKey: {key: %s, jsonPathExpression: '<{.%s}>'}}", key, other))
			}
		}
		result := convertText(t, doc("ServiceBinding", "spec: {instanceRef: {name: db}, secretTransforms: ["+strings.Join(transforms, ", ")+"]}"))
		var binding v1.ServiceBinding
		if err := yaml.Unmarshal(result.YAML, &binding); err != nil {
			t.Fatal(err)
		}
		rendered, err := credentials.Render(binding.Spec.Secret, credentials.Source{Reply: osb.Binding{Credentials: reply}})
		got := map[string]string{}
		for key, value := range rendered.Data {
			if key != "type" && key != "provider" {
				got[key] = string(value)
			}
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%s: %v %v\n%s", transforms, result.Faults, err, diff)
		}
	}
}
