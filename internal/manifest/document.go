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
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/internal/yamlsize"
)

var (
	separator = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	// looksLikeJSON matches text that must not be parsed as YAML, which would read a comment or a curly quote as part of a value.
	looksLikeJSON = regexp.MustCompile(`^\s*(//|/\*|(\[\s*)?\{\s*(["“”„]|//|/\*))`)
	decimal       = regexp.MustCompile(`^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d{1,2})?$`)
	yamlError     = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
)

// With their aliases expanded, all the files of one read may take aliasBytes, plus aliasFactor times their own size.
const (
	aliasBytes  = 4 << 20
	aliasFactor = 10
)

var errAliases = fmt.Errorf("its YAML aliases expand past the limit of %d MiB plus %d times the text; use fewer aliases", aliasBytes>>20, aliasFactor)

// document is the text between two separators, and the number of lines before it.
type document struct {
	file, text  string
	linesBefore int
}

func split(file, content string) []document {
	var documents []document
	var current strings.Builder
	before, number := 0, 0
	for line := range strings.Lines(content) {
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

func (d document) errorAt(line int, message string) error {
	return &Error{d.file, d.linesBefore + line, message}
}

func (d document) repeatedKey(line int, key string) error {
	return d.errorAt(line, fmt.Sprintf("the key %q is repeated; remove one of the two, or put --- between two objects", key))
}

// yaml parses the document twice: for lines with a parser that keeps them, and for values with kubectl's parser, which
// reads "yes" and 010 in its own way.
func (d document) yaml(allowance *yamlsize.Allowance) ([]Object, error) {
	var root yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(d.text), &root); err != nil {
		return nil, d.notYAML(err)
	}
	if len(root.Content) == 0 || root.Content[0].ShortTag() == "!!null" {
		return nil, nil
	}
	if *allowance += yamlsize.Allowance(aliasFactor * len(d.text)); !allowance.Spend(&root) {
		return nil, d.errorAt(root.Content[0].Line, errAliases.Error())
	}
	data, err := yaml.YAMLToJSON([]byte(d.text))
	if err != nil {
		return nil, d.notYAML(err)
	}
	at, err := d.yamlPosition(root.Content[0], map[*yamlv3.Node]bool{})
	if err != nil {
		return nil, err
	}
	return unpack(d.object(data, d.text, at))
}

// object starts an object of this document. A kustomization need not name its kind.
func (d document) object(data json.RawMessage, written string, at *position) Object {
	o := Object{File: d.file, JSON: data, Text: written, position: at}
	if isKustomizationFile(d.file) {
		o.APIVersion, o.Kind = types.KustomizationVersion, types.KustomizationKind
	}
	return o
}

func (d document) notYAML(err error) error {
	if start := strings.Index(d.text, "{{"); start >= 0 {
		return d.errorAt(1+strings.Count(d.text[:start], "\n"), "this is not valid YAML, and looks like a template; render it first, as with: helm template")
	}
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	cause := parts[2]
	if advice := text.YAMLAdvice(d.text); advice != "" {
		cause += "; " + advice
	}
	return d.errorAt(max(line, 1), "this is not valid YAML: "+cause)
}

// yamlPosition does not follow aliases, so a value that comes through one has the line of the alias. rounded collects the
// anchored nodes that hold a rounded number.
func (d document) yamlPosition(node *yamlv3.Node, rounded map[*yamlv3.Node]bool) (*position, error) {
	at := newPosition(d.linesBefore + node.Line)
	digits := strings.ReplaceAll(node.Value, "_", "")
	at.rounded = rounded[node.Alias] || node.Kind == yamlv3.ScalarNode && node.Style == 0 && decimal.MatchString(digits) && parameters.LosesDigits(digits)
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 {
			continue
		}
		inner, err := d.yamlPosition(child, rounded)
		if err != nil {
			return nil, err
		}
		name := strconv.Itoa(i)
		if node.Kind == yamlv3.MappingNode {
			key := node.Content[i-1]
			if name, inner.line = key.Value, d.linesBefore+key.Line; at.children[name] != nil && name != "<<" {
				return nil, d.repeatedKey(key.Line, name)
			}
			if key.Style == 0 && strings.HasPrefix(strings.TrimPrefix(name, "-"), "\u00a0") {
				return nil, d.errorAt(key.Line, "YAML reads this indentation as part of the key; "+text.NoBreakSpaceAdvice)
			}
		}
		at.add(name, inner)
	}
	if node.Anchor != "" {
		rounded[node] = at.rounded
	}
	return at, nil
}

// json reads a sequence of JSON values.
func (d document) json() ([]Object, error) {
	var objects []Object
	values := json.NewDecoder(strings.NewReader(d.text))
	walk := jsonWalk{document: d, tokens: json.NewDecoder(strings.NewReader(d.text)), line: 1}
	walk.tokens.UseNumber()
	for {
		o := d.object(nil, "", nil)
		err := values.Decode(&o.JSON)
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			end := len(strings.TrimRight(d.text, " \t\n"))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				end = min(max(int(syntax.Offset)-1, 0), end)
			}
			cause := ", which has straight quotes, no comments and no trailing commas: " + err.Error()
			if advice := text.PasteAdvice(d.text); advice != "" {
				cause += "; " + advice
			}
			return nil, d.errorAt(1+strings.Count(d.text[:end], "\n"), "this is not valid JSON"+cause)
		}
		if o.position, err = walk.value(); err != nil {
			return nil, err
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
	document     document
	tokens       *json.Decoder
	offset, line int
}

func (w *jsonWalk) next() json.Token {
	token, _ := w.tokens.Token()
	end := int(w.tokens.InputOffset())
	w.line += strings.Count(w.document.text[w.offset:end], "\n")
	w.offset = end
	return token
}

func (w *jsonWalk) value() (*position, error) {
	token := w.next()
	at := newPosition(w.document.linesBefore + w.line)
	open, nested := token.(json.Delim)
	if !nested {
		number, isNumber := token.(json.Number)
		at.rounded = isNumber && parameters.LosesDigits(string(number))
		return at, nil
	}
	for i := 0; w.tokens.More(); i++ {
		name := strconv.Itoa(i)
		if open == '{' {
			if name, _ = w.next().(string); at.children[name] != nil {
				return nil, w.document.repeatedKey(w.line, name)
			}
		}
		keyLine := w.document.linesBefore + w.line
		inner, err := w.value()
		if err != nil {
			return nil, err
		}
		if open == '{' {
			inner.line = keyLine
		}
		at.add(name, inner)
	}
	w.next()
	return at, nil
}
