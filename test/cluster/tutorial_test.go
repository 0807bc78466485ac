package cluster

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// waysToLoad are the headings of the tutorial's alternatives, of which a reader follows one.
var waysToLoad = map[string]string{"kind": "### With kind", "registry": "### With a registry", "ctr": "### With ctr"}

// An example is a box of commands, with the box of output that follows it, if there is one.
type example struct{ commands, output string }

func TestTheTutorialWorksAsItIsWritten(t *testing.T) {
	c := emptyCluster(t)
	page, err := os.ReadFile(projectRoot + "/docs/tutorial.md")
	must(t, err)
	examples := readExamples(t, strings.ReplaceAll(string(page), "registry.example.com", *repository+"/tutorial-"+*tag))

	// One shell runs them all, as for the reader.
	const separator = "--- the next example ---"
	script := "set -euo pipefail\n"
	for _, e := range examples {
		script += "echo '" + separator + "'\n" + e.commands
	}
	cmd, cancel := c.command(20*time.Minute, "bash", "-c", script)
	defer cancel()
	out, err := cmd.CombinedOutput()

	outputs := strings.Split(string(out), separator+"\n")[1:]
	if err != nil || len(outputs) != len(examples) {
		t.Fatalf("the tutorial stopped in example %d of %d: %v\n%s", len(outputs), len(examples), err, out)
	}
	for i, e := range examples {
		if e.output != "" && !matches(comparableLines(e.output), comparableLines(outputs[i])) {
			t.Errorf("these commands:\n%s\nprinted:\n%s\nbut the page shows:\n%s", e.commands, outputs[i], e.output)
		}
	}
	if left := c.traces(); len(left) > 0 {
		t.Errorf("the tutorial's last step leaves %s", left)
	}
}

func readExamples(t *testing.T, page string) (examples []example) {
	t.Helper()
	if !strings.Contains(page, waysToLoad[*loader]+"\n") {
		t.Fatalf("the tutorial has no heading %q", waysToLoad[*loader])
	}
	skipping := false
	for _, match := range regexp.MustCompile("(?ms)^(#+ [^\n]*)$|^```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		switch heading, language, text := match[1], match[2], match[3]; {
		case heading != "":
			skipping = strings.HasPrefix(heading, "### With ") && heading != waysToLoad[*loader]
		case skipping:
		case language == "sh":
			examples = append(examples, example{commands: text})
		case language == "text" && len(examples) > 0 && examples[len(examples)-1].output == "":
			examples[len(examples)-1].output = text
		default:
			t.Fatalf("this box is neither commands (sh) nor their output (text):\n%s", match[0])
		}
	}
	return examples
}

var (
	// varying is what the page says will differ: a login's generated name, a count of rows and a time.
	varying = regexp.MustCompile(`chandler_\w+|\| \d+$|\d{4}-\d\d-\d\dT[\d:]+Z`)
	// progress lines come and go with the timing, so the page leaves them out.
	progress = regexp.MustCompile(`^[Ww]aiting for `)
)

func comparableLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = strings.Join(strings.Fields(line), " "); line != "" && !progress.MatchString(line) {
			lines = append(lines, varying.ReplaceAllString(line, "*"))
		}
	}
	return lines
}

// matches compares line by line. A line "..." in want stands for any number of lines.
func matches(want, got []string) bool {
	gap := slices.Index(want, "...")
	if gap < 0 {
		return slices.Equal(want, got)
	}
	if len(got) < gap || !slices.Equal(want[:gap], got[:gap]) {
		return false
	}
	for next := gap; next <= len(got); next++ {
		if matches(want[gap+1:], got[next:]) {
			return true
		}
	}
	return false
}
