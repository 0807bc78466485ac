package condition_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

var (
	reasonConstant = regexp.MustCompile(`(?m)^\s*(?:const )?(?:\w+\s+(?:condition\.)?Reason|Reason\w+)\s+= "(\w+)"`)
	documented     = regexp.MustCompile("(?m)^\\| (`[A-Z]\\w+`(?:, `\\w+`)*) \\|")
)

func TestTheManualExplainsEveryReasonAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../../docs/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	_, reasons, _ := strings.Cut(string(page), "\n## ")
	explained := map[string]bool{}
	for _, row := range documented.FindAllStringSubmatch(reasons, -1) {
		for name := range strings.SplitSeq(row[1], ", ") {
			explained[strings.Trim(name, "`")] = true
		}
	}

	declared, internal := map[string]bool{}, os.DirFS("..")
	err = fs.WalkDir(internal, ".", func(path string, _ fs.DirEntry, err error) error {
		if path == "store/receipt" {
			return fs.SkipDir // Its reasons are those of receipts, not of conditions.
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(internal, path)
		for _, match := range reasonConstant.FindAllSubmatch(source, -1) {
			declared[string(match[1])] = true
		}
		return err
	})
	if err != nil || len(declared) == 0 {
		t.Fatalf("found %d reasons: %v", len(declared), err)
	}

	for reason := range declared {
		if !explained[reason] {
			t.Errorf("docs/troubleshooting.md does not explain %s", reason)
		}
	}
	for reason := range explained {
		if !declared[reason] {
			t.Errorf("docs/troubleshooting.md explains %s, which no code reports", reason)
		}
	}
}
