package parameters

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"
)

// decodeText returns the UTF-8 text of a file that may carry a byte-order mark, or be UTF-16.
func decodeText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) {
		return nil, errors.New("is not text; encode binary data, for example as base64")
	}
	return text, nil
}

var (
	yamlLine       = regexp.MustCompile(`line \d+`)
	secondDocument = regexp.MustCompile(`(?ms)^[^#\s%-].*^---.*^[^#\s-]`)
)

// parseObject reads JSON, which keeps numbers exact, or else YAML.
func parseObject(text []byte) (object, error) {
	value, err := decodeJSON(text)
	if err != nil {
		if secondDocument.Match(text) {
			return nil, errors.New("holds several YAML documents, and must hold one")
		}
		converted, err := yaml.YAMLToJSONStrict(text)
		if err != nil {
			// The parser's own message can quote the text.
			if line := yamlLine.FindString(err.Error()); line != "" {
				return nil, fmt.Errorf("is neither JSON nor YAML (see %s)", line)
			}
			return nil, errors.New("is neither JSON nor YAML")
		}
		if value, err = decodeJSON(converted); err != nil {
			return nil, errors.New("is neither JSON nor YAML")
		}
	}
	switch v := value.(type) {
	case nil:
		return object{}, nil
	case object:
		return v, nil
	}
	return nil, errors.New("is not a JSON or YAML object")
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
