package docs

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestTheManual(t *testing.T) {
	p := readProject(t, os.DirFS("../.."))
	if len(p.pages["README.md"].links) == 0 || len(p.mentions) == 0 {
		t.Fatal("found no links to check")
	}
	for name, problems := range map[string][]string{
		"has every page and heading that a link names":     p.brokenLinks(),
		"has every page that code, charts or scripts name": p.brokenMentions(),
		"lists every page in its index":                    p.unlistedPages(),
	} {
		t.Run(name, func(t *testing.T) {
			for _, problem := range problems {
				t.Error(problem)
			}
		})
	}
}

func TestTheCheckFindsWhatIsBrokenAndNothingElse(t *testing.T) {
	const guide = "# The `spec.url` field, & more\n\n## Limits\n\nLimits\n------\n\n## Größe [in](#limits) *KiB*\n\n" +
		"<a name=\"old\"></a>\n\n```sh\n# a comment\n```\n"
	for _, test := range []struct{ file, text, want string }{
		{"README.md", "[a](docs/guide.md#the-specurl-field--more) [b](docs/guide.md#limits-1) [c](docs/guide.md#größe-in-kib)", ""},
		{"README.md", "[a](docs/guide.md#old) [b](/docs/guide.md) [c](docs/#manual) [d](.) [e](https://example.com/gone.md)", ""},
		{"README.md", "`[a](gone.md)`\n\n```\n[b](gone.md)\n```", ""},
		{"README.md", "[a](docs/Guide.md)", "there is no docs/Guide.md"},
		{"README.md", "[a](../README.md)", "there is no ../README.md"},
		{"README.md", "[two\nlines][name]\n\n[name]: gone.md", "there is no gone.md"},
		{"README.md", "| a |\n|---|\n| ![b](gone.png) |", "there is no gone.png"},
		{"README.md", `<img src="gone.svg">`, "there is no gone.svg"},
		{"README.md", "[a](#limits)", "README.md has no such heading"},
		{"README.md", "[a](docs/guide.md#limits-2)", "docs/guide.md has no such heading"},
		{"README.md", "[a](docs/guide.md#a-comment)", "docs/guide.md has no such heading"},
		{"a/main.go", `// See docs/guide.md#limits, "../docs/guide.md" and https://example.com/docs/gone.md.`, ""},
		{"a/main.go", "// See docs/gone.md.", "there is no docs/gone.md"},
		{"a/rules.yaml", "url: https://github.com/owner/chandler/blob/main/docs/guide.md#gone", "docs/guide.md has no such heading"},
		{"docs/new.md", "# New", "docs/new.md is not listed"},
	} {
		p := readProject(t, fstest.MapFS{
			index:           {Data: []byte("# Manual\n\n[Guide](guide.md)")},
			"docs/guide.md": {Data: []byte(guide)},
			test.file:       {Data: []byte(test.text)},
		})
		got := append(append(p.brokenLinks(), p.brokenMentions()...), p.unlistedPages()...)
		if test.want == "" && len(got) > 0 || test.want != "" && (len(got) != 1 || !strings.Contains(got[0], test.want)) {
			t.Errorf("%s holding %q: got %q, want %q", test.file, test.text, got, test.want)
		}
	}
}
