package credentials

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

func TestATransformThatIsConvertedAgainIsNotAppliedTwice(t *testing.T) {
	in := &Inherited{
		Data:     map[string][]byte{"a": []byte("B"), "b": []byte("A"), "c": []byte("C")},
		Template: map[string]v1.SecretTemplate{"a": `{{ index . "b" }}`, "b": `{{ index . "a" }}`, "c": `{{ index . "a" }}`},
	}
	rendered, err := Render(v1.BindingSecret{Template: map[string]v1.SecretTemplate{
		"a": `{{ index . "b" | optional }}`, "b": `{{ optional (index . "a") (index . "tmp") }}`,
		"c": `{{ if ne (get . "a") nil }}{{ get . "a" }}{{ else }}x{{ end }}`,
	}}, Source{Reply: in.Reply(), Inherited: in})
	if diff := cmp.Diff(in.Data, rendered.Data); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
