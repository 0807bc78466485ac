package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/chandler-catalog/chandler/internal/yamlsize"
)

var (
	separator = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	// meantAsJSON matches text that YAML must not be tried on: it would read a comment or a
	// curly quote as part of a value.
	meantAsJSON = regexp.MustCompile(`^\s*(//|/\*|(\[\s*)?\{\s*(["“”„]|//|/\*))`)
	yamlFault   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
)

// All that is read together may expand to aliasBytes, plus aliasFactor times its own size.
const (
	aliasBytes  = 4 << 20
	aliasFactor = 10
)

// document is the text between two separators, and the number of lines before it.
type document struct {
	file, text string
	before     int
}

func split(file, text string) []document {
	var documents []document
	var current strings.Builder
	before, number := 0, 0
	for line := range strings.Lines(text) {
		number++
		switch {
		case separator.MatchString(line):
			documents = append(documents, document{file, current.String(), before})
			current.Reset()
			before = number
			if rest := strings.TrimLeft(line[3:], " \t\n"); rest != "" {
				current.WriteString(rest)
				before--
			}
		case strings.HasPrefix(line, "%YAML "):
			current.WriteString("\n")
		default:
			current.WriteString(line)
		}
	}
	return append(documents, document{file, current.String(), before})
}

func (d document) fault(line int, message string) error {
	return &Error{d.file, d.before + line, message}
}

func (d document) repeated(line int, key string) error {
	return d.fault(line, fmt.Sprintf("the key %q is repeated; remove one of the two, or put --- between two objects", key))
}

// yaml takes lines from one parser and values from kubectl's, which reads "yes" and 010 in its own way.
func (d document) yaml(expanded *yamlsize.Allowance) ([]Object, error) {
	var root yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(d.text), &root); err != nil {
		return nil, d.notYAML(err)
	}
	if len(root.Content) == 0 || root.Content[0].ShortTag() == "!!null" {
		return nil, nil
	}
	if *expanded += yamlsize.Allowance(aliasFactor * len(d.text)); !expanded.Spend(&root) {
		return nil, d.fault(root.Content[0].Line, fmt.Sprintf(
			"its YAML aliases expand past the limit of %d MiB plus %d times the text; use fewer aliases", aliasBytes>>20, aliasFactor))
	}
	data, err := yaml.YAMLToJSON([]byte(d.text))
	if err != nil {
		return nil, d.notYAML(err)
	}
	at, err := d.yamlPlace(root.Content[0])
	if err != nil {
		return nil, err
	}
	return unpack(Object{File: d.file, JSON: data, Text: d.text, place: at})
}

func (d document) notYAML(err error) error {
	if start := strings.Index(d.text, "{{"); start >= 0 {
		return d.fault(1+strings.Count(d.text[:start], "\n"), "this is not valid YAML, and looks like a template; render it first, as with: helm template")
	}
	parts := yamlFault.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	cause := parts[2]
	switch {
	case strings.Contains("\n"+d.text, "\n```"):
		cause += "; remove the Markdown fence"
	case strings.Contains(d.text, "\n\t"):
		cause += "; indent with spaces, not tabs"
	case strings.Contains(d.text, "\u00a0"):
		cause += "; replace the no-break spaces, which come from pasting, with plain ones"
	}
	return d.fault(max(line, 1), "this is not valid YAML: "+cause)
}

// yamlPlace does not follow aliases: what comes through one stands on the line that uses it.
func (d document) yamlPlace(node *yamlv3.Node) (*place, error) {
	at := newPlace(d.before + node.Line)
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 {
			continue
		}
		inner, err := d.yamlPlace(child)
		if err != nil {
			return nil, err
		}
		name := strconv.Itoa(i)
		if node.Kind == yamlv3.MappingNode {
			key := node.Content[i-1]
			if name, inner.line = key.Value, d.before+key.Line; at.within[name] != nil && name != "<<" {
				return nil, d.repeated(key.Line, name)
			}
		}
		at.within[name] = inner
	}
	return at, nil
}

// json reads values that follow each other. An array counts as a List.
func (d document) json() ([]Object, error) {
	var objects []Object
	values := json.NewDecoder(strings.NewReader(d.text))
	walk := jsonWalk{document: d, tokens: json.NewDecoder(strings.NewReader(d.text)), line: 1}
	walk.tokens.UseNumber()
	for {
		o := Object{File: d.file}
		err := values.Decode(&o.JSON)
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			end := len(strings.TrimRight(d.text, " \t\n"))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				end = min(max(int(syntax.Offset)-1, 0), end)
			}
			return nil, d.fault(1+strings.Count(d.text[:end], "\n"),
				"this is not valid JSON, which has straight quotes, no comments and no trailing commas: "+err.Error())
		}
		if o.place, err = walk.value(); err != nil {
			return nil, err
		}
		if o.JSON[0] == '[' {
			o.JSON = fmt.Appendf(nil, `{"apiVersion":"v1","kind":"List","items":%s}`, o.JSON)
			o.place = &place{o.place.line, map[string]*place{"items": o.place}}
		}
		found, err := unpack(o)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
}

// jsonWalk finds the lines in JSON that is known to be valid.
type jsonWalk struct {
	document
	tokens       *json.Decoder
	offset, line int
}

func (w *jsonWalk) next() json.Token {
	token, _ := w.tokens.Token()
	end := int(w.tokens.InputOffset())
	w.line += strings.Count(w.text[w.offset:end], "\n")
	w.offset = end
	return token
}

func (w *jsonWalk) value() (*place, error) {
	open, nested := w.next().(json.Delim)
	at := newPlace(w.before + w.line)
	if !nested {
		return at, nil
	}
	for i := 0; w.tokens.More(); i++ {
		name := strconv.Itoa(i)
		if open == '{' {
			if name, _ = w.next().(string); at.within[name] != nil {
				return nil, w.repeated(w.line, name)
			}
		}
		keyLine := w.before + w.line
		inner, err := w.value()
		if err != nil {
			return nil, err
		}
		if open == '{' {
			inner.line = keyLine
		}
		at.within[name] = inner
	}
	w.next()
	return at, nil
}
