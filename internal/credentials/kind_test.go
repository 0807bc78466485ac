package credentials

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

func TestTheKindOfServiceIsTheBrokersOnlyForANewSecret(t *testing.T) {
	const given = `{"type":"postgresql"}`
	for name, c := range map[string]struct {
		credentials string
		existing    *corev1.Secret
		want        string
	}{
		"new":                      {given, nil, "postgresql"},
		"made with it":             {given, &corev1.Secret{Type: "servicebinding.io/postgresql"}, "postgresql"},
		"made with the class":      {given, &corev1.Secret{Type: "servicebinding.io/pg"}, "pg"},
		"migrated":                 {given, &corev1.Secret{Type: corev1.SecretTypeOpaque}, "pg"},
		"spec.secret.type removed": {given, &corev1.Secret{Type: "servicebinding.io/postgresql", Data: map[string][]byte{"type": []byte("pg")}}, "pg"},
		"not a word":               {`{"type":"a b"}`, nil, "pg"},
		"not text":                 {`{"type":1}`, nil, "pg"},
	} {
		source := sourceOf(c.credentials)
		source.Existing = c.existing
		if got, err := Render(v1.BindingSecret{}, source); err != nil || string(got.Data["type"]) != c.want {
			t.Errorf("%s: got %q, %v; want %s", name, got.Data["type"], err, c.want)
		}
	}
}
