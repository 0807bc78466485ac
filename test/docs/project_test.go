package docs

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const index = "docs/README.md"

// project is a checkout. Its paths are compared exactly, as GitHub does, even where the file system ignores case.
type project struct {
	paths map[string]bool
	pages map[string]page
	// mentions holds, for each file that is not Markdown, the paths under docs/ that it names.
	mentions map[string][]string
}

// mention matches a file under docs/, with any anchor, and the path or address that it is the end of.
var mention = regexp.MustCompile(`([\w:/.-]*/)?\b(docs/[\w/.-]*\.[a-z]+(?:#[\w-]+)?)`)

func readProject(t *testing.T, root fs.FS) project {
	t.Helper()
	p := project{paths: map[string]bool{}, pages: map[string]page{}, mentions: map[string][]string{}}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "bin", "dist"}, name) {
			return fs.SkipDir
		}
		p.paths[name] = true
		// This package's own tests name pages that do not exist.
		if !entry.Type().IsRegular() || strings.HasPrefix(name, "test/docs/") {
			return nil
		}
		content, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		if path.Ext(name) == ".md" {
			p.pages[name], err = parsePage(content)
		} else if bytes.Contains(content, []byte("docs/")) && !bytes.Contains(content, []byte{0}) {
			p.mentions[name] = mentionsIn(string(content))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func mentionsIn(text string) (paths []string) {
	for _, match := range mention.FindAllStringSubmatch(text, -1) {
		if prefix := match[1]; !strings.Contains(prefix, "://") || strings.Contains(prefix, "/chandler/blob/") {
			paths = append(paths, match[2])
		}
	}
	return paths
}

// resolve returns the path that a link in the file from leads to, or nothing for a link to another site.
func (p project) resolve(from, link string) (string, error) {
	address, err := url.Parse(link)
	if err != nil || address.Scheme != "" || address.Host != "" {
		return "", err
	}
	target := from
	if strings.HasPrefix(address.Path, "/") {
		target = path.Join(".", address.Path)
	} else if address.Path != "" {
		target = path.Join(path.Dir(from), address.Path)
	}
	if !p.paths[target] {
		return "", fmt.Errorf("there is no %s", target)
	}
	// GitHub shows a folder's README below its files.
	if _, found := p.pages[path.Join(target, "README.md")]; found {
		target = path.Join(target, "README.md")
	}
	if linked, found := p.pages[target]; found && address.Fragment != "" && !linked.anchors[address.Fragment] {
		return target, fmt.Errorf("%s has no such heading; it has %s", target, strings.Join(slices.Sorted(maps.Keys(linked.anchors)), ", "))
	}
	return target, nil
}

func (p project) brokenLinks() (problems []string) {
	for _, name := range slices.Sorted(maps.Keys(p.pages)) {
		for _, link := range p.pages[name].links {
			if _, err := p.resolve(name, link); err != nil {
				problems = append(problems, fmt.Sprintf("%s links to %s, but %v", name, link, err))
			}
		}
	}
	return problems
}

func (p project) brokenMentions() (problems []string) {
	for _, name := range slices.Sorted(maps.Keys(p.mentions)) {
		for _, mentioned := range p.mentions[name] {
			if _, err := p.resolve(name, "/"+mentioned); err != nil {
				problems = append(problems, fmt.Sprintf("%s names %s, but %v", name, mentioned, err))
			}
		}
	}
	return problems
}

func (p project) unlistedPages() (problems []string) {
	listed := map[string]bool{index: true}
	for _, link := range p.pages[index].links {
		// brokenLinks reports the errors.
		target, _ := p.resolve(index, link)
		listed[target] = true
	}
	for _, name := range slices.Sorted(maps.Keys(p.pages)) {
		if strings.HasPrefix(name, "docs/") && !listed[name] {
			problems = append(problems, fmt.Sprintf("%s is not listed in %s", name, index))
		}
	}
	return problems
}
