package credentials_test

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/credentials"
	"github.com/chandler-catalog/chandler/osb"
)

func TestAnOptionalValueThatIsMissingSetsNoKey(t *testing.T) {
	rendered, err := credentials.Render(v1.BindingSecret{Omit: []string{"type", "provider", "empty"}, Template: map[string]v1.SecretTemplate{
		"GONE": "x{{ .uri.host | optional }}", "user": `{{ index . "login" | optional }}`, "EMPTY": "{{ optional .empty }}", "SECOND": "{{ optional .login .user }}",
	}}, credentials.Source{Reply: osb.Binding{Credentials: json.RawMessage(`{"user": "u", "empty": ""}`)}})
	if diff := cmp.Diff(map[string][]byte{"user": []byte("u"), "EMPTY": {}, "SECOND": []byte("u")}, rendered.Data); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
