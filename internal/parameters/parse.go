package parameters

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/chandler-catalog/chandler/internal/yamlsize"
)

// notObjectError reports text that is not an object, and so may have been meant as one string.
type notObjectError string

func (e notObjectError) Error() string { return string(e) }

// looksLikeJSON matches text that must not be parsed as YAML, which would read a comment or a curly quote as part of a value.
var looksLikeJSON = regexp.MustCompile(`^\s*(//|/\*|\{\s*(["“”„]|//|/\*))`)

// parseObject reads JSON or YAML, and keeps numbers exact.
func parseObject(text []byte, allowance *yamlsize.Allowance) (object, error) {
	value, err := decodeJSON(text)
	switch {
	case err == nil:
		err = checkKeys(text)
	case looksLikeJSON.Match(text):
		end := len(bytes.TrimSpace(text))
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
			end = max(int(syntax.Offset)-1, 0)
		}
		err = fmt.Errorf("is not valid JSON (see line %d), which has straight quotes, no comments and no trailing commas", lineAt(text, end))
	default:
		value, err = decodeYAML(text, allowance)
	}
	if err != nil {
		return nil, err
	}
	switch v := value.(type) {
	case nil:
		return object{}, nil
	case object:
		return v, nil
	}
	return nil, notObjectError(`is not a JSON or YAML object; write it as lines of "name: value"`)
}

func decodeJSON(text []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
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

func lineAt(text []byte, offset int) int { return bytes.Count(text[:offset], []byte("\n")) + 1 }

// checkKeys refuses valid JSON that repeats a key, since one of the values would be lost.
func checkKeys(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var open []map[string]bool
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		offset := int(decoder.InputOffset())
		switch key, isString := token.(string); {
		case token == json.Delim('{'):
			open = append(open, map[string]bool{})
		case token == json.Delim('}'):
			open = open[:len(open)-1]
		case isString && bytes.HasPrefix(bytes.TrimLeft(text[offset:], " \t\r\n"), []byte(":")):
			if open[len(open)-1][key] {
				return repeatedKey(lineAt(text, offset))
			}
			open[len(open)-1][key] = true
		}
	}
	return nil
}

func repeatedKey(line int) error {
	return fmt.Errorf("repeats a key on line %d; remove one of the two", line)
}
