package counter

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// listing matches a block of Go or YAML, and the file name in the line before it, if there is one.
var listing = regexp.MustCompile("(?s)(?:`([^`\n]+)`:\n\n)?```(?:go|yaml)\n(.*?)```")

func TestTheGuideShowsTheseFiles(t *testing.T) {
	guide, err := os.ReadFile("../../docs/writing-a-provider.md")
	if err != nil {
		t.Fatal(err)
	}
	var shown []string
	for _, match := range listing.FindAllStringSubmatch(string(guide), -1) {
		shown = append(shown, match[1])
		file, err := os.ReadFile(match[1])
		if err != nil {
			t.Fatalf("the guide has code that is in no file here (%v):\n%s", err, match[2])
		}
		// The reader's module has another name, which sorts first among the imports.
		own := "\t\"github.com/chandler-catalog/chandler/examples/counter\"\n"
		want := string(file)
		if strings.Contains(want, own) {
			want = strings.Replace(strings.Replace(want, own, "", 1), "\t\"github.com/", "\t\"example.com/counter\"\n\t\"github.com/", 1)
		}
		if diff := cmp.Diff(want, match[2]); diff != "" {
			t.Errorf("%s differs (-file +guide):\n%s", match[1], diff)
		}
	}
	all := []string{"counter.go", "instance.go", "binding.go", "cmd/broker/main.go", "cmd/controller/main.go", "order.yaml"}
	if diff := cmp.Diff(all, shown); diff != "" {
		t.Errorf("the guide's files (-want +got):\n%s", diff)
	}
}
