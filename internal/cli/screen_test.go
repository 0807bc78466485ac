package cli

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func TestATableAlignsWrapsAndKeepsTextPlain(t *testing.T) {
	for width, want := range map[int]string{
		0:  "NAME   PLAN   ABOUT\n数据   -      a long text that has to be wrapped\nb      p q    x\n",
		36: "NAME   PLAN   ABOUT\n数据   -      a long text that has\n              to be wrapped\nb      p q    x\n",
	} {
		rows := newTable("NAME", "GONE", "PLAN", "ABOUT").add("数据", "", "", "a long text that has to be wrapped").add("b", "", "p\t\x1b[2Jq", "x\a")
		rows.dropEmpty("GONE")
		rows.dropEmpty("PLAN")
		var out strings.Builder
		screen{w: &out, width: width}.table(rows)
		if diff := cmp.Diff(want, out.String()); diff != "" {
			t.Errorf("%d wide (-want +got):\n%s", width, diff)
		}
	}
}

func TestStructuredOutputEscapesWhatCouldSteerATerminal(t *testing.T) {
	for _, format := range []string{"json", "yaml"} {
		var (
			out  strings.Builder
			got  []string
			want = []string{"a\x1b\u009b\x7f\u202eb", "plain \u202e but for that", `\x7F` + "\u2066"}
		)
		if err := (outputFormat{&choice{value: format}}).encode(&out, want); err != nil {
			t.Fatal(err)
		}
		if err := yaml.Unmarshal([]byte(out.String()), &got); err != nil || !cmp.Equal(got, want) || strings.ContainsAny(out.String(), "\x1b\u009b\u202e\u2066") {
			t.Errorf("%s: got %q", format, out.String())
		}
	}
}

func TestAssignmentsSplitAsInSvcat(t *testing.T) {
	for flag, want := range map[string][]string{
		"a=1,b=2":         {"a=1", "b=2"},
		`"a=1,2",b=3`:     {"a=1,2", "b=3"},
		"tags=a,b":        {"tags=a,b"},
		`o={"a":"x=1,y"}`: {`o={"a":"x=1,y"}`},
		"key=a\nb=c":      {"key=a\nb=c"},
	} {
		if got := splitAssignments(flag); !cmp.Equal(got, want) {
			t.Errorf("%q splits into %q, want %q", flag, got, want)
		}
	}
}

func TestCompletionSuggestsNothingThatAShellWouldExpand(t *testing.T) {
	got, _ := matchingWords([]string{"db/small\tThe \x1b[2Jplan", "d$(x)", "d b", "d`x`", "other", ""}, "d")
	if want := []string{"db/small\tThe plan"}; !cmp.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
