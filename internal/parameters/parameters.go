// Package parameters merges inline parameters with those from Secrets and ConfigMaps, and knows
// which of the results are secret. It does no I/O, and its errors never quote a source.
package parameters

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/internal/yamlsize"
)

// The limits on merged parameters.
const (
	MaxBytes = 256 << 10
	MaxDepth = 100
)

// MaxText bounds the text of the inline parameters and all the sources together, before it is parsed.
const MaxText = 2 * MaxBytes

// CheckText refuses parameters whose text, of size bytes so far, is too long to parse. name is the source that was added last.
func CheckText(name string, size int) error {
	if size > MaxText {
		return fmt.Errorf("%s brings the text of the parameters to %d KiB, and the limit is %d KiB; send less", name, size>>10+1, MaxText>>10)
	}
	return nil
}

// A Source is the content of one key of a Secret or ConfigMap.
type Source struct {
	// Name describes the source in errors.
	Name   string
	Secret bool
	// Path is where Data goes as one string. When it is empty, Data is an object to merge in.
	Path string
	Data []byte
	// File is true if Data comes from a file or a form. Those cannot have a Path, so errors do not suggest one.
	File bool
}

// A Set is merged parameters. Its zero value is empty.
type Set struct {
	// Values holds each top-level parameter as canonical JSON.
	Values map[string]json.RawMessage
	// Secrets holds the text of each secret value, for redaction.
	Secrets []string

	secretPointers map[string]bool
	flaws          []flaw
}

// object is a decoded JSON object, whose values can be of any JSON type.
type object = map[string]any

// Merge joins the inline parameters and the sources. Objects merge; any other overlap is an
// error, because silently preferring one value could send the wrong password.
func Merge(inline []byte, sources []Source) (Set, error) {
	size := len(inline)
	if err := CheckText("spec.parameters", size); err != nil {
		return Set{}, err
	}
	for _, source := range sources {
		size += len(source.Data)
		if err := CheckText(source.Name, size); err != nil {
			return Set{}, err
		}
	}
	if slices.ContainsFunc(sources, mayHaveAlias) {
		size = MaxText
	}
	defer memlimit.LockDecodingIfLarge(size)()
	var set Set
	merged, allowance := object{}, yamlsize.Allowance(MaxBytes)
	if len(inline) > 0 {
		var err error
		if merged, _, err = parseObject(inline, &allowance); err != nil {
			return Set{}, fmt.Errorf("spec.parameters %w", err)
		}
		for _, name := range slices.Sorted(maps.Keys(merged)) {
			set.noteLongNumbers([]string{name}, merged[name], "the number at %s in spec.parameters is too long for Kubernetes to store exactly; "+LongNumberAdvice)
		}
	}
	for _, source := range sources {
		if err := set.add(merged, source, &allowance); err != nil {
			return Set{}, fmt.Errorf("%s %w", source.Name, err)
		}
	}
	if depth(merged) > MaxDepth {
		return Set{}, fmt.Errorf("the parameters are nested more than %d deep; flatten them", MaxDepth)
	}
	set.Values = make(map[string]json.RawMessage, len(merged))
	for name, value := range merged {
		set.Values[name] = encode(value)
	}
	if size := len(set.JSON()); size > MaxBytes {
		return Set{}, fmt.Errorf("the parameters take %d KiB, and the limit is %d KiB; send less", size>>10+1, MaxBytes>>10)
	}
	return set, nil
}

func mayHaveAlias(source Source) bool {
	return source.Path == "" && bytes.Contains(source.Data, []byte("*"))
}

func (s *Set) add(into object, source Source, allowance *yamlsize.Allowance) error {
	content := text.Decode(source.Data)
	if !utf8.Valid(content) {
		if source.File {
			return errors.New("is not text; save it as UTF-8")
		}
		return errors.New("is not text; encode binary data, for example as base64")
	}
	added := func(pointer string, value any) {
		if source.Secret {
			if s.secretPointers == nil {
				s.secretPointers = map[string]bool{}
			}
			s.secretPointers[pointer] = true
			s.Secrets = appendLeaves(s.Secrets, value)
		}
	}
	if source.Path != "" {
		value := strings.TrimSuffix(strings.TrimSuffix(string(content), "\n"), "\r")
		if value == "" {
			s.flaws = append(s.flaws, flaw{format: "%s is empty; fill it in, or to send an empty string, set that in spec.parameters instead", subject: source.Name})
		}
		added(source.Path, value)
		return setAt(into, source.Path, value)
	}
	from, damage, err := parseObject(content, allowance)
	if damage != "" {
		s.flaws = append(s.flaws, flaw{format: "%s " + damage, subject: source.Name})
	}
	if _, noObject := errors.AsType[notObjectError](err); noObject && !source.File {
		return fmt.Errorf("%w, or to send it as one string, give it a path", err)
	} else if err != nil {
		return err
	}
	return mergeInto(into, from, "", added)
}

func mergeInto(into, from object, at string, added func(string, any)) error {
	for _, name := range slices.Sorted(maps.Keys(from)) {
		pointer := at + Pointer(name)
		old, taken := into[name]
		if !taken {
			into[name] = from[name]
			added(pointer, from[name])
			continue
		}
		oldObject, ok := old.(object)
		newObject, alsoObject := from[name].(object)
		if !ok || !alsoObject {
			return overlap(pointer)
		}
		if err := mergeInto(oldObject, newObject, pointer, added); err != nil {
			return err
		}
	}
	return nil
}

func overlap(pointer string) error {
	return fmt.Errorf("sets %s, which is already set; remove one of the two", pointer)
}

var (
	escape   = strings.NewReplacer("~", "~0", "/", "~1")
	unescape = strings.NewReplacer("~1", "/", "~0", "~")
)

// Pointer returns the JSON Pointer to a top-level parameter.
func Pointer(name string) string { return "/" + escape.Replace(name) }

// setAt sets a value at a JSON Pointer, and creates any missing parent objects.
func setAt(root object, pointer, value string) error {
	if !strings.HasPrefix(pointer, "/") {
		return fmt.Errorf("has the path %q, which must start with a slash", pointer)
	}
	var node any = root
	tokens := strings.Split(pointer, "/")[1:]
	for i, token := range tokens {
		switch parent := node.(type) {
		case object:
			name := unescape.Replace(token)
			child, taken := parent[name]
			switch last := i == len(tokens)-1; {
			case last && !taken:
				parent[name] = value
				return nil
			case !taken:
				child = object{}
				parent[name] = child
			}
			node = child
		case []any:
			index, err := strconv.Atoi(token)
			if err != nil || index < 0 || index >= len(parent) || strconv.Itoa(index) != token {
				return fmt.Errorf("has the path %s, but that list has no item %q", pointer, token)
			}
			node = parent[index]
		default:
			return overlap(strings.Join(append([]string{""}, tokens[:i]...), "/"))
		}
	}
	return overlap(pointer)
}

// Leaves returns the text of every string and number in a JSON value.
func Leaves(value json.RawMessage) []string {
	defer memlimit.LockDecodingIfLarge(len(value))()
	decoded, err := decodeJSON(value)
	if err != nil {
		return nil
	}
	return appendLeaves(nil, decoded)
}

func appendLeaves(leaves []string, value any) []string {
	switch v := value.(type) {
	case string:
		return append(leaves, v)
	case json.Number:
		return append(leaves, v.String())
	case []any:
		for _, item := range v {
			leaves = appendLeaves(leaves, item)
		}
	case object:
		for _, item := range v {
			leaves = appendLeaves(leaves, item)
		}
	}
	return leaves
}

func depth(value any) int {
	var children []any
	switch v := value.(type) {
	case []any:
		children = v
	case object:
		children = slices.Collect(maps.Values(v))
	default:
		return 0
	}
	deepest := 0
	for _, child := range children {
		deepest = max(deepest, depth(child))
	}
	return deepest + 1
}

func encode(value any) json.RawMessage {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(errors.New("a value that was decoded from JSON can be encoded"))
	}
	return bytes.TrimSpace(buf.Bytes())
}

// JSON returns the parameters as one object, or nil if there are none.
func (s Set) JSON() json.RawMessage {
	if len(s.Values) == 0 {
		return nil
	}
	return encode(s.Values)
}

// Without returns a copy of the set without the named top-level parameters.
func (s Set) Without(names ...string) Set {
	s.Values = maps.Clone(s.Values)
	for _, name := range names {
		delete(s.Values, name)
	}
	return s
}

// IsSecret reports whether the value at a JSON Pointer came from a Secret.
func (s Set) IsSecret(pointer string) bool {
	for ; pointer != ""; pointer = pointer[:max(strings.LastIndexByte(pointer, '/'), 0)] {
		if s.secretPointers[pointer] {
			return true
		}
	}
	return false
}
