package parameters

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/chandler-catalog/chandler/internal/text"
)

// LongNumberAdvice is the way out for a number that a Kubernetes object cannot hold.
const LongNumberAdvice = "put it in a ConfigMap or a Secret that spec.parametersFrom names, which keeps every digit, or in quotes if the broker takes a string"

// maxPointer bounds a JSON Pointer in a message.
const maxPointer = 200

// A flaw is a sign that parameters are not what their author meant, though they can be read.
type flaw struct {
	// name is the top-level parameter that has it. It is empty for a flaw of a whole source.
	name string
	// format is the message, with a verb for the subject. There can be thousands of flaws, so it is formatted only when needed.
	format, subject string
}

// CheckIntact returns an error if the parameters look damaged: a source is empty or has a no-break space that YAML reads
// as text, or Kubernetes may have rounded a number.
//
// [Merge] does not fail on these, because a service may already be running with such parameters, and must be left as it is.
// Call this before parameters are sent for the first time. unchanged, which may be nil, names the top-level parameters that
// the broker already has, and whose numbers therefore pass.
func (s Set) CheckIntact(unchanged func(name string) bool) error {
	for _, f := range s.flaws {
		if f.name == "" || unchanged == nil || !unchanged(f.name) {
			return fmt.Errorf(f.format, f.subject)
		}
	}
	return nil
}

// noteLongNumbers adds a flaw for a decoded value that came through a Kubernetes object, if it may have been rounded there.
func (s *Set) noteLongNumbers(path []string, value any, format string) {
	at, found := findNumber(value, beyondInt64)
	if !found {
		return
	}
	for _, name := range slices.Backward(path) {
		at = Pointer(name) + at
	}
	s.flaws = append(s.flaws, flaw{path[0], format, text.Clean(at, maxPointer)})
}

// findNumber returns the pointer of the first number that passes a test, in a decoded value.
func findNumber(value any, test func(literal string) bool) (string, bool) {
	switch v := value.(type) {
	case json.Number:
		return "", test(string(v))
	case []any:
		for i, item := range v {
			if at, found := findNumber(item, test); found {
				return "/" + strconv.Itoa(i) + at, true
			}
		}
	case object:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if at, found := findNumber(v[name], test); found {
				return Pointer(name) + at, true
			}
		}
	}
	return "", false
}

// beyondInt64 reports whether a number is too large for an int64. Kubernetes stores such a number as a float64, after
// which nothing shows whether it has lost digits.
func beyondInt64(literal string) bool {
	if _, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return false
	}
	value, _ := strconv.ParseFloat(literal, 64) // One that is out of range is an infinity.
	return value >= 1<<63 || value <= -1<<63
}

// LosesDigits reports whether Kubernetes, which has only int64 and float64, would store a decimal number as another.
func LosesDigits(literal string) bool {
	if _, err := strconv.ParseInt(literal, 10, 64); err == nil {
		return false
	}
	value, err := strconv.ParseFloat(literal, 64)
	return err != nil || significantDigits(literal) != significantDigits(strconv.FormatFloat(value, 'e', -1, 64))
}

func significantDigits(literal string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(literal), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "+-0")
}

// FitsSpec reports whether every number in a JSON value would reach the broker exactly from a Kubernetes object.
func FitsSpec(value json.RawMessage) bool {
	decoded, _ := decodeJSON(value) // What is not JSON has no numbers.
	_, found := findNumber(decoded, func(literal string) bool { return beyondInt64(literal) || LosesDigits(literal) })
	return !found
}
