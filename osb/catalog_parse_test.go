package osb_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/osb"
)

const untidyCatalog = `{"services": [7, {
	"id": "s", "name": "db", "tags": ["a", 1], "dashboard_client": {"secret": "hunter2"},
	"metadata": {"n": 12345678901234567890, "dashboard_client": "hunter2"},
	"plans": [
		{"id": "p", "name": "small", "description": "d", "free": "no", "bindable": false, "maximum_polling_duration": 6e1,
		 "maintenance_info": {"description": "d"}, "schemas": {"service_instance": {"create": {"parameters": {}}, "update": []}}},
		{"description": "d", "metadata": null}]}]}`

func TestCatalogIsReadFieldByField(t *testing.T) {
	got, err := osb.ParseCatalog([]byte(untidyCatalog))
	equal(t, nil, err)
	equal(t, osb.Catalog{
		Services: []osb.Service{{
			ID: "s", Name: "db", Tags: []string{"a"}, Metadata: json.RawMessage(`{"n":12345678901234567890}`),
			Plans: []osb.Plan{{
				ID: "p", Name: "small", Description: "d", Bindable: new(false), MaximumPollingDuration: 60,
				Schemas: osb.Schemas{Instance: osb.InstanceSchemas{Create: osb.Schema{Parameters: json.RawMessage("{}")}}},
			}, {Description: "d"}},
		}},
		Warnings: []string{
			`service number 1 is a number instead of an object, and was left out`,
			`service "db": description is missing`,
			`service "db": bindable is missing`,
			`service "db": tags[1] is a number instead of a string, and was left out`,
			`service "db": plan "small": free is a string instead of a boolean, and was left out`,
			`service "db": plan "small": maintenance_info has no version, and was left out`,
			`service "db": plan "small": schemas.service_instance.update is a list instead of an object, and was left out`,
		},
	}, got)
}

func TestCatalogEncodings(t *testing.T) {
	const plain = `{"services":[{"name":"café"}]}`
	var little, big, latin1 []byte
	for _, r := range plain {
		little, big, latin1 = append(little, byte(r), 0), append(big, 0, byte(r)), append(latin1, byte(r))
	}
	for data, want := range map[string]string{
		"\uFEFF" + plain + "\r\n": "café", "\xff\xfe" + string(little): "café", "\xfe\xff" + string(big): "café", string(latin1): "caf\uFFFD",
	} {
		got, err := osb.ParseCatalog([]byte(data))
		if err != nil {
			t.Fatalf("%q: %v", data, err)
		}
		equal(t, want, got.Services[0].Name)
		equal(t, want != "café", strings.Contains(got.Warnings[0], "UTF-8"))
	}
}

func withPlans(n int) string {
	return `{"services":[{"plans":[{}` + strings.Repeat(",{}", n-1) + `]}]}`
}

func TestUnusableCatalogsNameTheCause(t *testing.T) {
	for want, data := range map[string]string{
		"empty":                              " ",
		"HTML page":                          "<html>",
		`no "services"`:                      `{"catalog":{}}`,
		`an object for "services"`:           `{"services":{}}`,
		"is a list":                          `[]`,
		"ends too soon":                      `{"services":[`,
		"no comments":                        "// ours\n{}",
		"save it as UTF-8":                   "\uFEFF\uFEFF{}",
		"Markdown fence":                     "```json\n{}\n```",
		"no NaN":                             `{"services":NaN}`,
		"line 2, column 2: remove the comma": "{\"services\":[],\n }",
		"limit of 32 MiB":                    strings.Repeat(" ", 32<<20+1),
		"limit of 100 levels":                `{"services":` + strings.Repeat("[", 100),
		"plans than the limit of 20000":      withPlans(20_001),
		"services than the limit":            `{"services":[1` + strings.Repeat(",1", 20_000) + `]}`,
	} {
		_, err := osb.ParseCatalog([]byte(data))
		contains(t, fmt.Sprint(err), want)
	}
}

func TestWarningsAreBoundedInTheLargestCatalog(t *testing.T) {
	got, err := osb.ParseCatalog([]byte(withPlans(20_000)))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, 20_000, len(got.Services[0].Plans))
	equal(t, []string{"and 19952 more warnings"}, got.Warnings[50:])
}

func TestRealCatalogsKeepAllTheirPlans(t *testing.T) {
	corpus := os.Getenv("CHANDLER_CORPUS")
	if corpus == "" {
		t.Skip("set CHANDLER_CORPUS to a folder with catalogs/*.json to test real catalogs")
	}
	files, _ := filepath.Glob(filepath.Join(corpus, "catalogs", "*.json"))
	if len(files) == 0 {
		t.Fatalf("no catalogs in %s", corpus)
	}
	type outline struct {
		Services []struct {
			ID, Name string
			Plans    []struct{ ID, Name, Description string }
		}
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			equal(t, nil, err)
			catalog, err := serve(t, osb.ClientConfig{}, answer(200, string(data))).Catalog(t.Context(), osb.CatalogRequest{})
			equal(t, nil, err)
			t.Log(catalog.Warnings)
			read, err := json.Marshal(catalog)
			equal(t, nil, err)
			var want, got outline
			equal(t, nil, json.Unmarshal(data, &want))
			equal(t, nil, json.Unmarshal(read, &got))
			equal(t, want, got)
			equal(t, false, strings.Contains(string(read), "dashboard_client"))
		})
	}
}

func FuzzCatalog(f *testing.F) {
	for _, seed := range []string{untidyCatalog, withPlans(60), `{"services":null}`, "\xfe\xff\x00{\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := osb.ParseCatalog(data)
		if err != nil {
			return
		}
		if len(first.Warnings) > 51 {
			t.Errorf("%d warnings", len(first.Warnings))
		}
		written, err := json.Marshal(first)
		equal(t, nil, err)
		second, err := osb.ParseCatalog(written)
		equal(t, nil, err)
		again, _ := json.Marshal(second)
		equal(t, string(written), string(again))
	})
}
