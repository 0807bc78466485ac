package postgres

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func mustParse(t *testing.T, text string) Config {
	t.Helper()
	c, err := ParseConfig([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Platforms store these ids.
func TestTheDefaultIdsNeverChange(t *testing.T) {
	c := mustParse(t, "# Nothing yet.\n")
	got := []string{c.service.ID, c.plans[0].ID, c.plans[1].ID}
	if want := []string{"9e962e42-429c-5b8d-9cf3-59fbb8eae1d1", "cf0aea5f-eeb0-5092-bf1d-1cf5990b78bd", "e65e3898-1453-5cbd-86ec-e9be9a492cec"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheManualsConfigurationReadsTheSameHoweverItWasSaved(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/postgres.md")
	if err != nil {
		t.Fatal(err)
	}
	text := regexp.MustCompile("(?s)```yaml\n(version: 1.*?)```").FindStringSubmatch(string(manual))[1]
	clean := mustParse(t, text)
	if want := (limits{Connections: 100, BindingSeconds: 720 * 3600}); clean.plans[1].limits != want || clean.plans[0].limits.StatementMillis != 30000 {
		t.Errorf("the plans are %+v", clean.plans)
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{"\uFEFF" + text, strings.ReplaceAll(text, "\n", "\r\n"), "---\n" + text + "---\n", wide,
		strings.NewReplacer("version: 1", "version: 1.0", "5432", "5432.0", "Limit: 20", "Limit: 20.0").Replace(text)} {
		if got := mustParse(t, saved); !reflect.DeepEqual(got, clean) {
			t.Errorf("%q reads as %+v", saved, got)
		}
	}
}

func TestABadConfigurationIsRefusedByName(t *testing.T) {
	for text, says := range map[string]string{
		"plan: []":                                       "plan",
		"plans: []":                                      "plans",
		"version: 2":                                     "version",
		"plans: [\n":                                     "line",
		"template: a\ntemplate: b":                       "line 2; remove one",
		"server: {host: 'db:5432'}":                      "host",
		"server: {certificates: /etc/ca.crt}":            "PEM",
		"capacity: {connections: lots}":                  "connections",
		"capacity: {databases: 0}":                       "databases",
		"plans: [{name: a, connectionLimit: 0}]":         "connectionLimit",
		"server: {certificates: a, certificatesFile: b}": "remove one",
		"plans: [{name: a, connectionLimit: 1, costs: [{amount: 5, unit: MONTHLY}]}]":         "amount",
		"plans: [{name: a, connectionLimit: 1, costs: [{amount: {usd: -5}, unit: MONTHLY}]}]": "usd",
		"plans: [{name: a, connectionLimit: 1, statementTimeout: 30}]":                        "statementTimeout",
		"plans: [{name: a, connectionLimit: 1, statementTimeout: 600h}]":                      "596h",
		"plans: [{name: a, connectionLimit: 1, bindingLifetime: 30d}]":                        "bindingLifetime",
		"plans: [{name: a, connectionLimit: 1, extensions: ['a\"b']}]":                        "extensions",
		"plans: [{name: a, connectionLimit: 1}, {name: a, connectionLimit: 2}]":               "earlier plan",
	} {
		if _, err := ParseConfig([]byte(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", text, err, says)
		}
	}
}
