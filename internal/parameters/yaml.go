package parameters

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/internal/yamlsize"
)

var (
	yamlLine = regexp.MustCompile(`line \d+`)
	number   = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	fraction = regexp.MustCompile(`^-?\.\d+$`)
)

// decodeYAML reads one document. It works on nodes, because decoding to Go values would turn
// "no" into false or 010 into 8, and would round long numbers.
func decodeYAML(content []byte, allowance *yamlsize.Allowance) (found any, damage string, err error) {
	if len(content) > MaxBytes {
		return nil, "", fmt.Errorf("has %d KiB that are not JSON, and the limit for YAML is %d KiB; send less", len(content)>>10+1, MaxBytes>>10)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return found, damage, nil
		} else if err != nil {
			// The parser's own message can quote the text.
			where := yamlLine.FindString(err.Error())
			if where != "" {
				where = " (see " + where + ")"
			}
			return nil, "", notObjectError("is neither JSON nor YAML" + where + "; " + cmp.Or(text.YAMLAdvice(string(content)), "correct it"))
		}
		if !allowance.Spend(document.Content[0]) {
			return nil, "", fmt.Errorf("takes the parameters past the limit of %d KiB, with each YAML alias counted as what it names; send less", MaxBytes>>10)
		}
		if line := strayNoBreakSpace(&document); line > 0 {
			damage = fmt.Sprintf("has a no-break space on line %d, which YAML reads as text; %s", line, text.NoBreakSpaceAdvice)
		}
		switch value, err := readNode(document.Content[0], 0); {
		case err != nil:
			return nil, "", err
		case value != nil && found != nil:
			return nil, "", errors.New("holds several YAML documents, and must hold one")
		case value != nil:
			found = value
		}
	}
}

// spaceInSyntax matches an unquoted key or value in which a no-break space stands where YAML's syntax has a space.
var spaceInSyntax = regexp.MustCompile(`^-?\x{A0}|:\x{A0}|\x{A0}$`)

// strayNoBreakSpace returns the line of the first such key or value, or 0.
func strayNoBreakSpace(node *yaml.Node) int {
	if node.Kind == yaml.ScalarNode && node.Style == 0 && spaceInSyntax.MatchString(node.Value) {
		return node.Line
	}
	for _, child := range node.Content {
		if line := strayNoBreakSpace(child); line > 0 {
			return line
		}
	}
	return 0
}

// readNode turns a node into a JSON value.
func readNode(node *yaml.Node, depth int) (any, error) {
	switch {
	case depth > MaxDepth:
		return nil, fmt.Errorf("is nested more than %d deep; flatten it", MaxDepth)
	case !strings.HasPrefix(node.ShortTag(), "!!"):
		return nil, fmt.Errorf("has a YAML tag on line %d; put a value that starts with ! in quotes", node.Line)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return readNode(node.Alias, depth)
	case yaml.MappingNode:
		return readMapping(node, depth+1)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if list[i], err = readNode(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return scalar(node), nil
	}
}

func readMapping(node *yaml.Node, depth int) (object, error) {
	values := object{}
	var inherited []any
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		value, err := readNode(node.Content[i+1], depth)
		_, repeated := values[key.Value]
		switch list, isList := value.([]any); {
		case err != nil:
			return nil, err
		case key.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("has a key on line %d that is not text; put it in quotes", key.Line)
		case key.ShortTag() == "!!merge" && isList:
			inherited = append(inherited, list...)
		case key.ShortTag() == "!!merge":
			inherited = append(inherited, value)
		case repeated:
			return nil, repeatedKey(key.Line)
		default:
			values[key.Value] = value
		}
	}
	for _, parent := range inherited {
		from, ok := parent.(object)
		if !ok {
			return nil, fmt.Errorf("uses << on something other than an object, in the object on line %d", node.Line)
		}
		for name, value := range from {
			if _, set := values[name]; !set {
				values[name] = value
			}
		}
	}
	return values, nil
}

// scalar keeps a value as text unless JSON would spell it as a number, a boolean or null.
func scalar(node *yaml.Node) any {
	switch tag, text := node.ShortTag(), node.Value; {
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return strings.EqualFold(text, "true")
	case tag == "!!str" && node.Style != 0:
		return text
	case number.MatchString(text):
		return json.Number(text)
	case fraction.MatchString(text):
		return json.Number(strings.Replace(text, ".", "0.", 1))
	default:
		return text
	}
}
