package catalog

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPatternThatIsTooCostlyIsLeftToTheBroker(t *testing.T) {
	for pattern, checked := range map[string]bool{
		`^[\\p{L}\\p{N}]{1,255}$`: true, `^x{1,1000}$`: true, "^(" + strings.Repeat("x", 1000) + "){1000}$": false,
	} {
		schema := `{"properties":{"a":{"pattern":"` + pattern + `"}}}`
		if err := CheckParameters(schema, []byte(`{"a":"?"}`), nil); (err != nil) != checked {
			t.Errorf("%.30s: got %v", pattern, err)
		}
	}
}

func TestFewCompiledSchemasAreKeptIfTheyAreLarge(t *testing.T) {
	for i := range 12 {
		Updatable(fmt.Sprintf(`{"patternProperties":{"\\pL{%d}":{}}}`, 500+i), "a")
	}
	if compiled.Len() > 6 {
		t.Errorf("%d schemas of over 2 MiB each are kept", compiled.Len())
	}
}
