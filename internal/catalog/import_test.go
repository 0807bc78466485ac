package catalog

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/osb"
)

var data = types.NamespacedName{Namespace: "global", Name: "data"}

func service(id, name string, plans ...osb.Plan) osb.Service {
	return osb.Service{ID: id, Name: name, Plans: plans}
}

func plan(id, name string) osb.Plan { return osb.Plan{ID: id, Name: name} }

func mustImport(t testing.TB, broker types.NamespacedName, stored Entries, services ...osb.Service) Imported {
	t.Helper()
	got, err := Import(osb.Catalog{Services: services}, broker, stored)
	if err != nil {
		t.Fatal(err)
	}
	checkStorable(t, got)
	return got
}

// checkStorable asserts what the API server needs of any import, and that storing changes nothing.
func checkStorable(t testing.TB, got Imported) {
	t.Helper()
	stored := Entries{Classes: roundTrip(t, got.Classes), Plans: roundTrip(t, got.Plans)}
	if stored.Digest() != got.Digest() {
		t.Error("the entries have another digest once they are stored")
	}
	if len(got.Warnings) > maxWarnings+1 {
		t.Errorf("%d warnings", len(got.Warnings))
	}
}

func roundTrip[T interface{ GetName() string }](t testing.TB, objects []T) []T {
	t.Helper()
	seen := map[string]bool{}
	out := make([]T, len(objects))
	for i, object := range objects {
		name := object.GetName()
		if faults := validation.IsDNS1123Label(name); faults != nil || seen[name] {
			t.Errorf("name %q is repeated or invalid: %v", name, faults)
		}
		seen[name] = true
		sent, err := json.Marshal(object)
		if err != nil || len(sent) > 1500_000 {
			t.Fatalf("%s takes %d bytes: %v", name, len(sent), err)
		}
		var unstructured map[string]any
		if err := kubejson.Unmarshal(sent, &unstructured); err != nil {
			t.Fatal(err)
		}
		returned, _ := json.Marshal(unstructured)
		if err := kubejson.Unmarshal(returned, &out[i]); err != nil {
			t.Fatal(err)
		}
	}
	return out
}

func TestAwkwardIDsImportExactly(t *testing.T) {
	broker := types.NamespacedName{Namespace: "global", Name: strings.Repeat("b", 100)}
	got := mustImport(t, broker, Entries{},
		service("A/b_C 1", "数据库", plan("P_1", "_tiny"), plan("p_1", "_Tiny"), plan("x", strings.Repeat("long-", 100))),
		service("other", "other", plan("P_1", "_tiny")))
	ids := collect(got.Plans, func(p *v1.ServicePlan) string { return p.Spec.Class.ID + "|" + p.Spec.ID })
	if diff := cmp.Diff([]string{"A/b_C 1|P_1", "A/b_C 1|p_1", "A/b_C 1|x", "other|P_1"}, ids); diff != "" {
		t.Error(diff)
	}
}

func TestObjectNamesAreFrozen(t *testing.T) {
	got := mustImport(t, data, Entries{}, service("s1", "PostgreSQL 17", plan("p1", "small")))
	want := []string{"postgresql-17-c2irq4wfrn", "postgresql-17-small-vo6gbiobj5"}
	if diff := cmp.Diff(want, []string{got.Classes[0].Name, got.Plans[0].Name}); diff != "" {
		t.Error(diff)
	}
}

func TestStoredEntriesKeepTheirNamesThroughRenamesAndEdits(t *testing.T) {
	before := mustImport(t, data, Entries{}, service("s1", "old", plan("p1", "small")))
	before.Plans[0].Spec.ID = "edited"
	after := mustImport(t, data, before.Entries, service("s1", "new", plan("p1", "little")))
	if after.Classes[0].Name != before.Classes[0].Name || after.Plans[0].Name != before.Plans[0].Name {
		t.Errorf("renamed to %s and %s", after.Classes[0].Name, after.Plans[0].Name)
	}
	if after.Digest() == before.Digest() {
		t.Error("the digest missed the rename")
	}
}

func TestBadEntriesAreSkippedAndNamed(t *testing.T) {
	got := mustImport(t, data, Entries{},
		service("s1", "db", plan("", "no-id"), plan("p1", "good"), plan("p1", "twin"), plan("p2", ""), plan(strings.Repeat("x", 2000), "huge")),
		service("s1", "again", plan("p9", "lost")), service("", ""))
	want := []string{
		`plan "no-id" of service "db" was skipped: it has no id`,
		`plan "twin" of service "db" was skipped: an earlier entry has the same id, "p1"`,
		`plan with id "p2" of service "db" was skipped: it has no name`,
		`plan "huge" of service "db" was skipped: its id or name is longer than 1024 bytes`,
		`service "again" was skipped: an earlier entry has the same id, "s1"`,
		`service number 3 was skipped: it has no id`,
	}
	if diff := cmp.Diff(want, got.Warnings); diff != "" {
		t.Error(diff)
	}
	if len(got.Classes) != 1 || len(got.Plans) != 1 || got.Classes[0].Status.Plans != 1 {
		t.Errorf("got %+v", got.Entries)
	}
}

func TestPlansInheritUnlessTheySayOtherwise(t *testing.T) {
	no := new(false)
	s := service("s", "db", plan("a", "a"), osb.Plan{ID: "b", Name: "b", Free: no, Bindable: no, PlanUpdateable: no})
	s.Bindable, s.PlanUpdateable = true, true
	for i, p := range mustImport(t, data, Entries{}, s).Plans {
		if want := i == 0; p.Spec.Free != want || p.Spec.Bindable != want || p.Spec.Updateable != want {
			t.Errorf("want all %t, got %+v", want, p.Spec)
		}
	}
}

func TestAHugeEntryStaysWritable(t *testing.T) {
	huge := strings.Repeat("<\x1b", 1<<20)
	object, _ := json.Marshal(map[string]string{"title": huge})
	p := osb.Plan{ID: "p", Name: "p", Description: huge, Metadata: object, MaintenanceInfo: &osb.MaintenanceInfo{Version: "1", Description: huge}}
	p.Schemas.Instance.Create.Parameters = object
	s := osb.Service{ID: "s", Name: "s", Description: huge, Tags: slices.Repeat([]string{huge[:9999]}, 999), Metadata: object, Plans: []osb.Plan{p}}
	got := mustImport(t, data, Entries{}, s)
	if len(got.Plans) != 1 || len(got.Warnings) != 4 || strings.Contains(got.Plans[0].Spec.Description, "\x1b") {
		t.Errorf("%d plans, warnings %q", len(got.Plans), got.Warnings)
	}
}

func TestThePlanLimitIsNamed(t *testing.T) {
	got := mustImport(t, data, Entries{}, service("s", "s", make([]osb.Plan, MaxPlans)...))
	if last := got.Warnings[len(got.Warnings)-1]; last != "and 19981 more" {
		t.Errorf("the last warning is %q", last)
	}
	_, err := Import(osb.Catalog{Services: []osb.Service{service("s", "s", make([]osb.Plan, MaxPlans+1)...)}}, data, Entries{})
	if err == nil || !strings.Contains(err.Error(), "20000") {
		t.Errorf("got %v", err)
	}
}

func TestTheDigestIgnoresOrderAndSpelling(t *testing.T) {
	a, b := plan("a", "a"), plan("b", "b")
	a.Metadata = json.RawMessage(`{"z": 1.0, "a": [-0.0, 1e3, 12345678901234567890, "<"]}`)
	first := mustImport(t, data, Entries{}, service("s", "s", a, b))
	a.Metadata = json.RawMessage(`{"a":[0,1000,12345678901234567000,"\u003c"],"z":1}`)
	if second := mustImport(t, data, Entries{}, service("s", "s", b, a)); first.Digest() != second.Digest() {
		t.Error("the digests differ")
	}
}

func TestUnusableSchemasWarnAndKeepThePlan(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`{"required":["a"]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for schema, want := range map[string]string{
		fmt.Sprintf(`{"$ref":%q}`, "file://"+file): "never fetched",
		`{"$ref":"#/nowhere"}`:                     "broken reference",
		`{"properties":{"a":{"required":true}}}`:   "/properties/a/required must be of type array",
		`[]`:                                       "not a JSON object",
		`{"maximum":1e99999999}`:                   "huge exponent",
	} {
		p := plan("p", "p")
		p.Schemas.Binding.Create.Parameters = json.RawMessage(schema)
		got := mustImport(t, data, Entries{}, service("s", "s", p))
		kept := strings.Contains(strings.Join(got.Warnings, ""), "is not enforced")
		if (got.Plans[0].Spec.Schemas.Bind != "") != kept || kept && !strings.Contains(want, "/properties/") || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], want) {
			t.Errorf("%s: warnings %q, want %q", schema, got.Warnings, want)
		}
		if err := CheckParameters(schema, nil, nil); err != nil {
			t.Errorf("%s blocks: %v", schema, err)
		}
	}
}

func TestEveryCorpusCatalogImportsWithAllItsPlans(t *testing.T) {
	dir := os.Getenv("CHANDLER_CORPUS")
	if dir == "" {
		t.Skip("CHANDLER_CORPUS is not set")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "catalogs", "*.json"))
	if len(files) == 0 {
		t.Fatalf("no catalogs in %s", dir)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			raw, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var counted struct{ Services []struct{ Plans []struct{} } }
			if err := json.Unmarshal(raw, &counted); err != nil {
				t.Fatal(err)
			}
			parsed, err := osb.ParseCatalog(raw)
			if err != nil {
				t.Fatal(err)
			}
			got := mustImport(t, data, Entries{}, parsed.Services...)
			plans, offered, kept := 0, 0, strings.Count(strings.Join(got.Warnings, "\n"), "schema is not used")
			for i, s := range counted.Services {
				plans += len(s.Plans)
				for _, p := range parsed.Services[i].Plans {
					offered += present(string(p.Schemas.Instance.Create.Parameters), string(p.Schemas.Instance.Update.Parameters), string(p.Schemas.Binding.Create.Parameters))
				}
			}
			for _, p := range got.Plans {
				kept += present(p.Spec.Schemas.Create, p.Spec.Schemas.Update, p.Spec.Schemas.Bind)
			}
			if len(got.Plans) != plans || kept != offered {
				t.Errorf("%d of %d plans; %d of %d schemas kept or warned about", len(got.Plans), plans, kept, offered)
			}
			t.Logf("%d plans, %d schemas, warnings %q", plans, offered, got.Warnings)
		})
	}
}

func TestASchemaThatBreaksItsDraftKeepsItsFieldsAndRefusesNothing(t *testing.T) {
	const schema = `{"type":"Database","required":["size"],"additionalProperties":false,"properties":{"size":{"type":"integer"}}}`
	parsed, err := osb.ParseCatalog([]byte(`{"services":[{"id":"s","name":"s","description":"s","bindable":true,"plans":[{"id":"p","name":"p",
		"description":"p","schemas":{"service_instance":{"create":{"parameters":` + schema + `}}}}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	got := mustImport(t, data, Entries{}, parsed.Services...)
	if kept := got.Plans[0].Spec.Schemas.Create; kept != schema || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "is not enforced") {
		t.Errorf("kept %q, with the warnings %q", kept, got.Warnings)
	}
	if err := CheckParameters(schema, []byte(`{"other":1}`), nil); err != nil || !Updatable(schema, "other") {
		t.Errorf("the schema refuses something: %v", err)
	}
}

func present(schemas ...string) int {
	return len(slices.DeleteFunc(schemas, func(s string) bool { return absent([]byte(s)) }))
}

func FuzzImport(f *testing.F) {
	f.Add(`{"services":[{"id":"s","name":"-S-","metadata":{"a":-0.0,"b":null},"plans":[{"id":"p","name":"é"},{"id":"p","name":"q"},{}]}]}`)
	f.Add(`{"services":[{"id":"s","name":"s","plans":[{"id":"p","name":"p","metadata":{"n":1e999},"maintenance_info":{}}]}]}`)
	f.Add(`{"services":[{"id":"s","name":"s","plans":[{"id":"p","name":"p","schemas":{"service_instance":{"create":{"parameters":{"type":1,"enum":2}},"update":{"parameters":{"$ref":"#"}}}}}]}]}`)
	f.Fuzz(func(t *testing.T, raw string) {
		var catalog osb.Catalog
		if json.Unmarshal([]byte(raw), &catalog) != nil {
			t.Skip()
		}
		first := mustImport(t, data, Entries{}, catalog.Services...)
		if diff := cmp.Diff(first, mustImport(t, data, first.Entries, catalog.Services...)); diff != "" {
			t.Errorf("a second import differs:\n%s", diff)
		}
	})
}
