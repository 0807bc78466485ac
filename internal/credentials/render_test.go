package credentials

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/osb"
)

func sourceOf(credentials string) Source {
	return Source{
		Reply:   osb.Binding{Credentials: json.RawMessage(credentials), Endpoints: []osb.Endpoint{{Host: "h", Ports: []string{"1"}}}},
		Binding: "app", Instance: "db", InstanceID: "id", Broker: "data", Class: "pg", Plan: "small",
	}
}

func TestLayouts(t *testing.T) {
	own := []string{"type", "provider"}
	for name, c := range map[string]struct {
		spec        v1.BindingSecret
		credentials string
		want        map[string]string
		warnings    int
	}{
		"no credentials": {want: map[string]string{"type": "pg", "provider": "data"}},
		"odd names collide": {v1.BindingSecret{Omit: own}, `{"a/b":1.50,"a b":[1, {}],"a_b":"","..":null}`,
			map[string]string{"a_b": "", "a_b_2": "[1,{}]", "a_b_3": "1.50", "_..": "null"}, 3},
		"misfits move aside": {v1.BindingSecret{Type: "sql"}, `{"type":"x","provider":"data","port":"0","host":"a:1","uri":"m://a:1,b:2/c","password":{},"private-key":"k"}`,
			map[string]string{"type": "sql", "provider": "data", "uri": "m://a:1,b:2/c", "broker-type": "x", "broker-port": "0", "broker-host": "a:1", "broker-password": "{}", "broker-private-key": "k"}, 5},
		"omit by name or key": {v1.BindingSecret{Omit: []string{"a b", "c_d", "type", "provider"}}, `{"a b":1,"c d":2,"e":3}`, map[string]string{"e": "3"}, 0},
		"JSON": {v1.BindingSecret{Format: v1.FormatJSON, Omit: append(own, "b")}, `{"a":"<&","b":1,"n":12345678901234567890}`,
			map[string]string{"credentials.json": `{"a":"<&","n":12345678901234567890}`}, 0},
		"VCAP": {v1.BindingSecret{Format: v1.FormatVCAP, Omit: own}, `{"a":1}`, map[string]string{"VCAP_SERVICES": `{"pg":[{"name":"app","label":"pg","plan":"small",` +
			`"tags":[],"instance_name":"db","instance_guid":"id","binding_name":"app","credentials":{"a":1},"volume_mounts":[]}]}`}, 0},
	} {
		got, err := Render(c.spec, sourceOf(c.credentials))
		data := map[string]string{}
		for key, value := range got.Data {
			data[key] = string(value)
		}
		if diff := cmp.Diff(c.want, data); err != nil || diff != "" || len(got.Warnings) != c.warnings {
			t.Errorf("%s: error %v, warnings %q\n%s", name, err, got.Warnings, diff)
		}
	}
}

func renderOne(source string) (string, error) {
	got, err := Render(v1.BindingSecret{Template: map[string]v1.SecretTemplate{"K": v1.SecretTemplate(source)}},
		sourceOf(`{"pw":"hush a+b@:/","port":5432,"big":12345678901234567890,"null":null,"a-b":{"c":[1,"x"]},"uri":"x://u:p%40@h:1/d"}`))
	return string(got.Data["K"]), err
}

func TestTemplates(t *testing.T) {
	for source, want := range map[string]string{
		`{{ urlescape .pw }}`:                                    "hush%20a%2Bb%40%3A%2F",
		`{{ .big }} {{ printf "%d %05d" .big .port }}`:           "12345678901234567890 12345678901234567890 05432",
		`{{ index . "a-b" }} {{ (index . "a-b").c | join "," }}`: `{"c":[1,"x"]} 1,x`,
		`{{ .no.such | default 1 }}{{ default 2 $.no }}{{ .null | default 3 }}{{ index . "no" | default 4 }}`: "1234",
		`{{ (index reply.endpoints 0).host }}`:                                 "h",
		`{{ b64enc "a" }} {{ b64dec "YQ==" }} {{ toJson .null }}`:              "YQ== a null",
		`{{ (urlparse .uri).password }} {{ (fromJson "{\"a\":1.0}").a }}`:      "p@ 1.0",
		`{{ if get . "no" }}a{{ else if eq .port "5432" }}b{{ end }}`:          "b",
		`{{ range $i := 3 }}{{ $i }}{{ end }}{{ range get . "no" }}x{{ end }}`: "012",
	} {
		if got, err := renderOne(source); got != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", source, got, err, want)
		}
	}
}

func TestBadTemplatesNameKeyAndPositionAndNoCredential(t *testing.T) {
	for source, want := range map[string]string{
		"a\n{{ .pw ":                                       `template "K", line 2: unclosed action`,
		"a\n {{ .nope }}":                                  `template "K", line 2, column 5: there is no key "nope"`,
		`{{ env "HOME" }}`:                                 `function "env" not defined`,
		`{{ index . .pw }}`:                                "there is no such key",
		`{{ .null }}`:                                      "null or missing",
		`{{ range .pw }}{{ end }}`:                         "range needs a list",
		`{{ .pw.x }}`:                                      "no such field",
		`{{ urlparse (print ":" .pw) }}`:                   "not a URL",
		`{{ printf "%999999999s" .pw }}`:                   "width of at most 999",
		`{{ range 9000000000000000000 }}{{ end }}`:         "100,000 steps",
		`{{ range 999 }}{{ range 999 }}{{ end }}{{ end }}`: "100,000 steps",
		`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`:                    "not allowed",
		`{{ $s := .pw }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}`:                     "1 MiB",
		`{{ $s := .pw }}{{ range 9 }}{{ $s = replace "" $s $s }}{{ end }}`:                 "1 MiB",
		`{{ range 2000 }}{{ printf "%999s" "" }}{{ end }}`:                                 "1 MiB",
		`{{ $s := printf "%999s" "" }}{{ range 9999 }}{{ if eq $s $s }}{{ end }}{{ end }}`: "16 MiB",
	} {
		_, err := renderOne(source)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), `template "K"`) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestSecretPastTheLimitNamesItsLargestKey(t *testing.T) {
	_, err := Render(v1.BindingSecret{}, sourceOf(`{"ca":"`+strings.Repeat("x", 1<<20)+`"}`))
	if err == nil || !strings.Contains(err.Error(), `1 MiB; the largest key is "ca"`) {
		t.Errorf("got %v", err)
	}
}
