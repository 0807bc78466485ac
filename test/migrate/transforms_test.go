package migrate_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestABindingSurvivesItsConvertedManifestAndItsFirstRotation(t *testing.T) {
	s := newSite(t)
	s.Create(s.Secret("extra", "region", "eu", "type", "extra"))
	s.instance("db", "", "")
	const borrow = "{addKeysFrom: {secretRef: {namespace: %s, name: extra}}}, {renameKey: {from: region, to: REGION}}, {addKey: {key: ZONE, jsonPathExpression: '{.REGION}-{.type}'}}"
	transforms := map[string]string{
		"missing":  "secretTransforms: [{renameKey: {from: uri, to: URL}}, {renameKey: {from: user, to: USER}}]",
		"borrowed": "secretTransforms: [" + fmt.Sprintf(borrow, s.Namespace) + ", {renameKey: {from: user, to: USER}}]",
	}
	s.binding("missing", "db", transforms["missing"], "USER", "old")
	s.binding("borrowed", "db", transforms["borrowed"], "USER", "old", "REGION", "eu", "type", "extra", "ZONE", "eu-extra")
	result := s.migrate()
	wantText(t, result.OK()+result.Stderr, "keeps today's value of REGION, and does not follow later changes to key region of Secret "+s.Namespace+"/extra",
		"loses ZONE at its first rotation")
	s.Broker.OnBind(func(b *faultybroker.Binding) { b.Credentials = json.RawMessage(`{"user": "new"}`) })

	for name, spec := range transforms {
		old := fmt.Sprintf("apiVersion: %s/v1beta1\nkind: ServiceBinding\nmetadata: {name: %s}\nspec:\n  instanceRef: {name: db}\n  secretName: %[2]s-secret\n  %s\n", oldGroup, name, spec)
		s.Apply(s.Run(old, harness.Binary(t), "migrate", "-f", "-").OK()).OK()
		s.WaitReady(s.newBinding(name))
	}
	s.wantUntouched()

	for name, want := range map[string]map[string]string{
		"missing":  {"USER": "new", "type": s.Broker.Service.Name},
		"borrowed": {"USER": "new", "REGION": "eu", "type": "extra"},
	} {
		binding := s.newBinding(name)
		for rotation := range 2 {
			s.Chandler("rotate", "binding", name, "-n", s.Namespace, "--wait").OK()
			s.WaitReady(binding)
			got := s.Credentials(binding)
			delete(got, "provider")
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s, rotation %d: %s", name, rotation+1, diff)
			}
		}
	}
}

func TestParametersThatChandlerWouldRefuseAreNotedWithTheBrokersSetting(t *testing.T) {
	s := newSite(t)
	const schema = `{"properties": {"public": {"type": "string"}}}`
	s.set(s.old[2], map[string]any{"properties": map[string]any{"public": map[string]any{"type": "string"}}}, "spec", "instanceCreateParameterSchema")
	s.instance("db", "parameters: {public: false}", "")
	const fault, advice = "/public must be of type string (got false)", "set spec.schemaValidation to Warn"
	result := s.migrate()
	wantText(t, result.OK()+result.Stderr, fault, advice)
	s.WaitReady(s.newInstance("db"))
	s.wantUntouched()

	catalog := filepath.Join(t.TempDir(), "catalog.json")
	s.Must(os.WriteFile(catalog, []byte(`{"services": [{"id": "s", "name": "demo", "plans": [
		{"id": "p", "name": "loose", "schemas": {"service_instance": {"create": {"parameters": `+schema+`}}}}]}]}`), 0o600))
	old := "apiVersion: " + oldGroup + "/v1beta1\nkind: ServiceInstance\nmetadata: {name: db}\n" +
		"spec: {clusterServiceClassExternalName: demo, clusterServicePlanExternalName: loose, parameters: {public: false}}"
	result = s.Run(old, harness.Binary(t), "migrate", "-f", "-", "--catalog", catalog)
	wantText(t, result.OK()+result.Stderr, "public: false", fault, advice)
	wantText(t, s.Run(old, harness.Binary(t), "migrate", "-f", "-").Stderr, "add --catalog FILE", advice)
}
