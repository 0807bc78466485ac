package yamlsize_test

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/chandler-catalog/chandler/internal/yamlsize"
)

func parse(t *testing.T, text string) *yaml.Node {
	t.Helper()
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return &document
}

func TestAliasesCountAsWhatTheyName(t *testing.T) {
	doubling := "a0: &a0 []\n"
	for i := range 200 {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	long := "a: &a " + strings.Repeat("x", 1000) + "\n"
	for text, fits := range map[string]bool{
		long + "b: [" + strings.Repeat("*a,", 8) + "]":              true,
		long + "b: [" + strings.Repeat("*a,", 9) + "]":              false,
		long + "b: [" + strings.Repeat("{*a : 1},", 9) + "]":        false,
		"a: &a {k: 1}\nb: {<<: *a}\nc: &a [*a]":                     false,
		"a: &a {k: 1}\nb: {<<: *a}\nc: &a 1\nd: *a\n&e e: 1\nf: *e": true,
		doubling: false,
	} {
		allowance := yamlsize.Allowance(10_000)
		if got := allowance.Spend(parse(t, text)); got != fits {
			t.Errorf("fits = %t for a document that ends in %q", got, text[max(0, len(text)-60):])
		}
	}
}

func TestDocumentsShareAnAllowance(t *testing.T) {
	allowance, document := yamlsize.Allowance(1500), parse(t, strings.Repeat("x", 1000))
	if !allowance.Spend(document) || allowance.Spend(document) || !allowance.Spend(parse(t, "a: 1")) {
		t.Error("want the first to fit, the second not to, and the refusal to cost nothing")
	}
}
