package manifest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/chandler-catalog/chandler/internal/manifest"
)

const stream = `# Two objects.
apiVersion: v1
kind: ConfigMap
metadata: {name: café}
data:
  list:
  - one
  - free: yes
--- # the second
apiVersion: a/v1
kind: ThingList
items:
- metadata:
    name: b
---
`

func summary(objects []manifest.Object) []string {
	var lines []string
	for _, o := range objects {
		lines = append(lines, fmt.Sprintf("%s %s %s %d %s", o.Where(), o.Kind, o.Name, o.LineOf("data", "list", "1", "absent"), o.JSON))
	}
	return lines
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(stream)
		return text
	}
	want := []string{
		`f:2 ConfigMap café 8 {"apiVersion":"v1","data":{"list":["one",{"free":true}]},"kind":"ConfigMap","metadata":{"name":"café"}}`,
		`f:13 Thing b 13 {"apiVersion":"a/v1","kind":"Thing","metadata":{"name":"b"}}`,
	}
	for name, text := range map[string]string{
		"clean":             stream,
		"CRLF":              strings.ReplaceAll(stream, "\n", "\r\n"),
		"marks":             "\ufeff" + strings.Replace(stream, "apiVersion: a", "\ufeffapiVersion: a", 1),
		"UTF-16":            utf16(unicode.LittleEndian),
		"big-endian UTF-16": utf16(unicode.BigEndian),
	} {
		objects, err := manifest.Parse("f", []byte(text))
		if diff := cmp.Diff(want, summary(objects)); err != nil || diff != "" {
			t.Fatalf("%s: %v\n%s", name, err, diff)
		}
		if first, _, _ := strings.Cut(stream, "---"); objects[0].Text != first {
			t.Errorf("%s: the text is %q", name, objects[0].Text)
		}
	}
}

func TestJSONHasLinesToo(t *testing.T) {
	const a = `{"apiVersion":"v1","kind":"A",` + "\n\t" + `"data":{"list":["\/",` + "\n" + `12345678901234567890]}}`
	objects, err := manifest.Parse("f", []byte(a+"\n["+a+"]"))
	if diff := cmp.Diff([]string{"f:1 A  3 " + a, "f:4 A  6 " + a}, summary(objects)); err != nil || diff != "" {
		t.Fatalf("%v\n%s", err, diff)
	}
}

func TestAFaultNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"---\n---\na: b\nc: d: e\n": "f:4: this is not valid YAML",
		"kind: A\nkind: B\n":        `f:2: the key "kind" is repeated`,
		"{\"a\": 1,\n\"a\": 2}":     `f:2: the key "a" is repeated`,
		"{\"a\": 1,\n}":             "f:2: this is not valid JSON",
		"\napiVersion: v1\n":        "f:2: the object has no kind",
		"```yaml\na: b":             "f:1: this is not valid YAML: found character that cannot start any token; remove the Markdown fence",
		"a:\u00a0b\nc: d":           "f:2: this is not valid YAML: mapping values are not allowed in this context; replace the no-break",
		"hello":                     "f:1: this is not a Kubernetes object",
		"a: b\nc: caf\xe9":          "f:2: this is not UTF-8 text; save the file as UTF-8",
		"a\x00:\x00 \x00b\x00":      "f:1: this is not UTF-8 text; save the file as UTF-8",
		"a: b\nc: {{ .Values.c }}":  "f:2: this is not valid YAML, and looks like a template",
		"apiVersion: v1\nkind: A\nmetadata:\n  name: 12": "f:4: metadata.name must be text",
	} {
		if _, err := manifest.Parse("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestFoldersAndStdinAreReadPastAFault(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"deep/a.YML", ".git/b.yaml", "notes.md"} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(stream), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	objects, err := manifest.Read([]string{dir, "absent", "-"}, strings.NewReader(stream))
	if len(objects) != 4 || objects[0].File != filepath.Join(dir, "deep/a.YML") || objects[2].File != manifest.Stdin {
		t.Errorf("read %q", summary(objects))
	}
	if err == nil || !strings.HasPrefix(err.Error(), "absent: cannot be read") {
		t.Errorf("the error is %v", err)
	}
}
