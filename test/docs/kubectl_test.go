package docs

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// shortName matches a kubectl command that names one of Chandler's kinds with no group. Service Catalog and
// servicebinding.io use the same names, and kubectl picks a group without asking.
var shortName = regexp.MustCompile(
	`kubectl (?:get|describe|delete|edit|patch|label|annotate|wait|explain) (?:[^\n|;` + "`" + `]*?[ ,])?service(?:binding|instance|broker|class|plan)(?:e?s)?[ ,/"` + "`" + `\n]`)

func TestEveryKubectlCommandThatPeopleAreGivenUsesFullNames(t *testing.T) {
	for command, short := range map[string]bool{
		"kubectl delete servicebinding orders": true, "kubectl wait -n shop serviceinstance/orders": true,
		"kubectl get serviceclasses.chandler.dev,serviceplans -A": true, "kubectl delete servicebindings.chandler.dev orders": false,
	} {
		if shortName.MatchString(command) != short {
			t.Fatalf("the pattern misjudges %q", command)
		}
	}
	root := os.DirFS("../..")
	for name := range readProject(t, root).paths {
		if strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "test/") {
			continue
		}
		content, _ := fs.ReadFile(root, name) // A folder has none.
		for _, command := range shortName.FindAll(content, -1) {
			t.Errorf("%s has %q; add .chandler.dev to the resource's name", name, command)
		}
	}
}
