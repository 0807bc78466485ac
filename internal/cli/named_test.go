package cli

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// mentions match a command that a person is told to run: in a page's code, or in a message.
var mentions = map[string]*regexp.Regexp{
	".md": regexp.MustCompile("(?m)(?:^\\$ |^|`|\\| )chandler ([a-z]+[^`|#&>\n]*)"),
	".go": regexp.MustCompile("(?:: |`)chandler ([a-z]+(?:[^`\";.\n]|\\.\\S)*)"),
}

var flagWord = regexp.MustCompile(`^(?:--([a-z][-a-z]+)|-([a-zA-Z])$)`)

func TestEveryCommandThatAMessageOrAPageNamesExists(t *testing.T) {
	project, checked := os.DirFS("../.."), 0
	for _, folder := range []string{"README.md", "docs", "internal", "api"} {
		err := fs.WalkDir(project, folder, func(file string, _ fs.DirEntry, err error) error {
			mention := mentions[path.Ext(file)]
			if err != nil || mention == nil || strings.HasSuffix(file, "_test.go") || file == "docs/cli-reference.md" {
				return err
			}
			content, err := fs.ReadFile(project, file)
			for _, match := range mention.FindAllSubmatch(content, -1) {
				line, _, _ := strings.Cut(string(match[1]), " -- ")
				if checked++; unknownIn(strings.Fields(line)) != "" {
					t.Errorf("%s names `chandler %s`, but there is no %s", file, line, unknownIn(strings.Fields(line)))
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if checked < 50 || unknownIn([]string{"adopt", "db", "--external"}) == "" || unknownIn([]string{"unstick"}) == "" {
		t.Errorf("want many commands found and wrong ones noticed; found %d", checked)
	}
}

// unknownIn returns the first command or flag among some words that does not exist.
func unknownIn(words []string) string {
	cmd, rest, _ := Root().Find(words)
	if cmd.HasSubCommands() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		return "command " + rest[0]
	}
	cmd.InitDefaultHelpFlag()
	for _, word := range rest {
		flag := flagWord.FindStringSubmatch(word)
		if flag != nil && cmd.Flag(flag[1]) == nil && cmd.Flags().ShorthandLookup(flag[2]) == nil {
			return "flag " + word
		}
	}
	return ""
}
