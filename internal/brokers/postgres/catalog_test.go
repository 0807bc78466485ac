package postgres

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/osb"
)

func plansOf(t *testing.T, config string) []osb.Plan {
	t.Helper()
	listed, err := (&Provider{config: mustParse(t, config)}).Catalog(t.Context(), osb.CatalogRequest{})
	if err != nil {
		t.Fatal(err)
	}
	return listed.Services[0].Plans
}

// Cloud Foundry refuses a whole catalog that has a schema of draft 7.
func TestTheCatalogsSchemasAreValidDraft4(t *testing.T) {
	for _, plan := range plansOf(t, "plans: [{name: bare, connectionLimit: 1}, {name: more, connectionLimit: 1, extensions: [citext]}]") {
		for _, schema := range []osb.Schema{plan.Schemas.Instance.Create, plan.Schemas.Instance.Update, plan.Schemas.Binding.Create} {
			document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(schema.Parameters)))
			if err != nil {
				t.Fatal(err)
			}
			compiler := jsonschema.NewCompiler()
			if err := compiler.AddResource("parameters.json", document); err != nil {
				t.Fatal(err)
			}
			if compiled, err := compiler.Compile("parameters.json"); err != nil || compiled.DraftVersion != 4 {
				t.Errorf("plan %s has a schema that is not draft 4 (%v): %s", plan.Name, err, schema.Parameters)
			}
		}
	}
}

func TestAPlanListsItsPriceAndHowLongItsLoginsLast(t *testing.T) {
	for fields, want := range map[string]string{
		"":                       `free {"bullets":["5 connections"]}`,
		"bindingLifetime: 720h":  `free {"bullets":["5 connections","Logins last 720h"],"bindingLifetime":"720h"}`,
		"bindingLifetime: 90m":   `free {"bullets":["5 connections","Logins last 1h30m"],"bindingLifetime":"1h30m"}`,
		"bindingLifetime: 3610s": `free {"bullets":["5 connections","Logins last 1h10s"],"bindingLifetime":"1h10s"}`,
		"costs: [{amount: {usd: 0}, unit: MONTHLY}]":   `free {"bullets":["5 connections"],"costs":[{"amount":{"usd":0},"unit":"MONTHLY"}]}`,
		"costs: [{amount: {eur: 9.5}, unit: MONTHLY}]": `paid {"bullets":["5 connections"],"costs":[{"amount":{"eur":9.5},"unit":"MONTHLY"}]}`,
	} {
		plan, kind := plansOf(t, "plans: [{name: a, connectionLimit: 5, "+fields+"}]")[0], "free"
		if plan.Free != nil && !*plan.Free {
			kind = "paid"
		}
		if got := kind + " " + string(plan.Metadata); got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}

// The chart has only the schema with which to refuse a configuration.
func TestTheSchemaAloneJudgesDurationsAsTheBrokerDoes(t *testing.T) {
	for field, unit := range map[string]time.Duration{"statementTimeout": time.Millisecond, "bindingLifetime": time.Second} {
		for _, text := range []string{"", "0", "0s", "0h0m", "30", "30d", "1 h", "1H", "-1h", "+1h", "1.5h", ".5h", "0.5s", "500ms", "1500ms", "2000000µs",
			"1h30m", "0h30m", "596h", "597h", "720h", "8760h", "600000h", "h"} {
			_, broker := parseDuration(field, text, unit)
			schema := catalog.CheckParameters(configSchema, json.RawMessage(fmt.Sprintf(`{"plans": [{"name": "a", "connectionLimit": 1, %q: %q}]}`, field, text)), nil)
			if (broker == nil) != (schema == nil) {
				t.Errorf("%s %q: the broker says %v, and the schema says %v", field, text, broker, schema)
			}
		}
	}
}
