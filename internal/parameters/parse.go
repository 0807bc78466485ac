package parameters

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/internal/yamlsize"
)

// notObjectError reports text that is not an object, and so may have been meant as one string.
type notObjectError string

func (e notObjectError) Error() string { return string(e) }

// looksLikeJSON matches text that must not be parsed as YAML, which would read a comment or a curly quote as part of a value.
var looksLikeJSON = regexp.MustCompile(`^\s*(//|/\*|\{\s*(["“”„]|//|/\*))`)

// parseObject reads JSON or YAML, and keeps numbers exact. damage describes text that can be read, and is unlikely to be
// what its author meant.
func parseObject(content []byte, allowance *yamlsize.Allowance) (parsed object, damage string, err error) {
	value, err := decodeJSON(content)
	switch {
	case err == nil:
		err = checkKeys(content)
	case looksLikeJSON.Match(content):
		end := len(bytes.TrimSpace(content))
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(content, new(json.RawMessage))); ok {
			end = max(int(syntax.Offset)-1, 0)
		}
		advice := ", which has straight quotes, no comments and no trailing commas"
		if pasted := text.PasteAdvice(string(content)); pasted != "" {
			advice = "; " + pasted
		}
		err = fmt.Errorf("is not valid JSON (see line %d)%s", lineAt(content, end), advice)
	default:
		value, damage, err = decodeYAML(content, allowance)
	}
	if err != nil {
		return nil, "", err
	}
	switch v := value.(type) {
	case nil:
		return object{}, "is empty; fill it in, or write {} for no parameters", nil
	case object:
		return v, damage, nil
	}
	return nil, "", notObjectError("is not a JSON or YAML object; " + cmp.Or(text.PasteAdvice(string(content)), `write it as lines of "name: value"`))
}

func decodeJSON(content []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the value")
	}
	return value, nil
}

func lineAt(content []byte, offset int) int { return bytes.Count(content[:offset], []byte("\n")) + 1 }

// checkKeys refuses valid JSON that repeats a key, since one of the values would be lost.
func checkKeys(content []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	var open []map[string]bool
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		offset := int(decoder.InputOffset())
		switch key, isString := token.(string); {
		case token == json.Delim('{'):
			open = append(open, map[string]bool{})
		case token == json.Delim('}'):
			open = open[:len(open)-1]
		case isString && bytes.HasPrefix(bytes.TrimLeft(content[offset:], " \t\r\n"), []byte(":")):
			if open[len(open)-1][key] {
				return repeatedKey(lineAt(content, offset))
			}
			open[len(open)-1][key] = true
		}
	}
	return nil
}

func repeatedKey(line int) error {
	return fmt.Errorf("repeats a key on line %d; remove one of the two", line)
}
