package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/manifest"
)

func TestAliasesThatMultiplyAreRefused(t *testing.T) {
	document := func(size, aliases int) string {
		return "---\napiVersion: v1\nkind: ConfigMap\na: &a " + strings.Repeat("x", size) + "\nb: [" + strings.Repeat("*a,", aliases) + "]\n"
	}
	for name, test := range map[string]struct {
		text    string
		objects int
		want    string
	}{
		"one long string":           {document(100_000, 10_000), 0, "f.yaml:2: its YAML aliases expand past the limit of 4 MiB"},
		"many modest documents":     {strings.Repeat(document(3000, 1000), 5), 1, "f.yaml:7: its YAML aliases expand"},
		"an anchor in each of many": {strings.Repeat(document(50_000, 5), 20), 20, "<nil>"},
	} {
		objects, err := manifest.Read([]string{"-"}, strings.NewReader(test.text))
		if got := strings.ReplaceAll(fmt.Sprint(err), manifest.Stdin, "f.yaml"); len(objects) != test.objects || !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %d objects and %.200s", name, len(objects), got)
		}
	}
}
