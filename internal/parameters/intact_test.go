package parameters_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/parameters"
)

func wantFlaw(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err != nil || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAnEmptySourceIsNamedAndBracesMeanNone(t *testing.T) {
	for _, data := range []string{"", " \r\n", "\uFEFF", "# none\n", "null", "---\n"} {
		wantFlaw(t, merge(t, "", file(data)).CheckIntact(nil), "the file is empty; fill it in, or write {}")
	}
	wantFlaw(t, merge(t, "", secret("/password", "\n")).CheckIntact(nil), "the Secret is empty")
	wantFlaw(t, merge(t, "", file("{}"), file("# none\n{}\n")).CheckIntact(nil), "")
}

func TestWhatPastingLeavesBehindIsNamed(t *testing.T) {
	for data, want := range map[string]string{
		"```json\n{\"a\": 1}\n```":  "remove the Markdown fence",
		"```yaml\na: 1\n```\n":      "remove the Markdown fence",
		"{\"a\": 1}\n```":           "remove the Markdown fence",
		"{\"a\":\u00a01}":           "no-break space",
		"{\n\u00a0\u00a0\"a\": 1}":  "no-break space on line 2",
		"a:\n\tb: 1":                "indent with spaces",
		"a:\u00a01":                 "no-break space",
		"a:\n\u00a0\u00a0b: 1":      "no-break space on line 2",
		"a: 1\u00a0":                "no-break space on line 1",
		"a:\n  -\u00a0b":            "no-break space on line 2",
		"a: 5\u00a0GB\nb: '\u00a0'": "",
	} {
		set, err := parameters.Merge(nil, []parameters.Source{file(data)})
		if err == nil {
			err = set.CheckIntact(nil)
		}
		wantFlaw(t, err, want)
	}
}

func TestOnlyANewNumberThatKubernetesMayHaveRoundedIsRefused(t *testing.T) {
	const rounded = `{"a":{"ids":[1,12345678901234567000]},"b":9223372036854775807}`
	set := merge(t, rounded)
	wantFlaw(t, set.CheckIntact(nil), "the number at /a/ids/1 in spec.parameters is too long")
	wantFlaw(t, set.CheckIntact(func(name string) bool { return name == "a" }), "")
	wantFlaw(t, merge(t, "", file(rounded)).CheckIntact(nil), "")
	if string(set.JSON()) != rounded {
		t.Errorf("a service that has these parameters would get an update to %s", set.JSON())
	}
	for inline, want := range map[string]string{`{"a":{}}`: "default for /a/ids/1", `{"a":{"ids":[]}}`: ""} {
		set, err := merge(t, inline).WithDefaults(json.RawMessage(rounded))
		wantFlaw(t, err, "")
		wantFlaw(t, set.CheckIntact(nil), want)
	}
}

func TestANumberFitsASpecIfKubernetesKeepsItsValue(t *testing.T) {
	for literal, want := range map[string]bool{
		"0": true, "-0.0": true, "1.10": true, "0.1": true, "1e3": true, "1.5E-7": true, "9007199254740993": true, "-9223372036854775808": true,
		"9007199254740993.0": false, "9223372036854775808": false, "1e30": false, "0.12345678901234567891": false, "1e-999": false, "1e999": false,
	} {
		if got := parameters.FitsSpec(json.RawMessage(literal)); got != want {
			t.Errorf("%s: got %t", literal, got)
		}
	}
}
