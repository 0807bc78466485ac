package credentials

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

func TestAnInheritedSecretChangesOnlyWithLaterEdits(t *testing.T) {
	type templates = map[string]v1.SecretTemplate
	renamed := templates{"USER": "{{ .username }}"}
	in := &Inherited{Type: "Opaque", Data: map[string][]byte{"USER": []byte("u"), "host": []byte("\xff:1"), "empty": nil}, Template: renamed, Omit: []string{"username"}}
	for name, c := range map[string]struct {
		spec v1.BindingSecret
		want map[string]string
	}{
		"as migrated":    {v1.BindingSecret{Template: renamed, Omit: in.Omit}, map[string]string{"USER": "u", "host": "\xff:1", "empty": ""}},
		"spec emptied":   {v1.BindingSecret{}, map[string]string{"USER": "u", "host": "\xff:1", "empty": ""}},
		"a key omitted":  {v1.BindingSecret{Template: renamed, Omit: []string{"host"}}, map[string]string{"USER": "u", "empty": ""}},
		"a new template": {v1.BindingSecret{Template: templates{"USER": renamed["USER"], "who": "{{ .USER }}"}, Omit: []string{"*"}}, map[string]string{"USER": "u", "who": "u"}},
		"as JSON": {v1.BindingSecret{Format: v1.FormatJSON, Template: renamed, Omit: []string{"username", "host", "type", "provider"}},
			map[string]string{"USER": "u", "credentials.json": `{"USER":"u","empty":""}`}},
	} {
		rendered, err := Render(c.spec, Source{Reply: in.Reply(), Inherited: in})
		got := map[string]string{}
		for key, value := range rendered.Data {
			got[key] = string(value)
		}
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" || rendered.Type != in.Type {
			t.Errorf("%s: type %q, %v\n%s", name, rendered.Type, err, diff)
		}
	}
}
