package check

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheManualListsEveryRule(t *testing.T) {
	source, err := os.ReadFile("rules.go")
	if err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile("../../docs/checking-a-broker.md")
	if err != nil {
		t.Fatal(err)
	}
	rules := regexp.MustCompile(`= rule\{"([^"]+)"`).FindAllStringSubmatch(string(source), -1)
	if len(rules) == 0 {
		t.Fatal("found no rules")
	}
	for _, r := range rules {
		if !strings.Contains(string(manual), "`"+r[1]+"`") {
			t.Errorf("the manual lacks the rule %s", r[1])
		}
	}
}
