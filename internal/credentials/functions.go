package credentials

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"

	"github.com/chandler-catalog/chandler/osb"
)

const (
	maxSteps = 100_000
	maxValue = corev1.MaxSecretSize
	// maxWork bounds the bytes that functions read and make.
	maxWork = 16 << 20

	errTooLong      safeError = "the text passes the limit of 1 MiB"
	errTooManySteps safeError = "the loops pass the limit of 100,000 steps"
	errTooMuchWork  safeError = "the functions pass the limit of 16 MiB read and made"
	errNull         safeError = `the value is null or missing; add | default "VALUE"`
)

// A renderer runs the templates of one Secret, and counts their cost. Template values are decoded JSON, in which a
// number is an int if that represents it exactly, and a json.Number otherwise.
type renderer struct {
	reply map[string]any
	// source is the text of the template that is running.
	source               string
	steps, work, written int
}

func newRenderer(reply osb.Binding) (*renderer, error) {
	encoded, err := encode(reply)
	if err != nil {
		return nil, err
	}
	decoded, err := decode(encoded)
	if err != nil {
		return nil, err
	}
	r := &renderer{reply: decoded.(map[string]any)}
	if r.reply["credentials"] == nil {
		r.reply["credentials"] = map[string]any{}
	}
	return r, nil
}

func decode(text []byte) (any, error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if !json.Valid(text) || decoder.Decode(&value) != nil {
		return nil, safeError("the value is not JSON")
	}
	return withInts(value), nil
}

func withInts(value any) any {
	switch v := value.(type) {
	case json.Number:
		if n, err := strconv.Atoi(string(v)); err == nil && strconv.Itoa(n) == string(v) {
			return n
		}
	case []any:
		for i := range v {
			v[i] = withInts(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = withInts(v[key])
		}
	}
	return value
}

// functions returns the template functions. It overrides each built-in whose cost grows with its arguments.
func (r *renderer) functions() template.FuncMap {
	plain := func(f func(string) string) func(any) (string, error) {
		return func(value any) (string, error) {
			text, err := r.toText(value)
			if err != nil {
				return "", err
			}
			return r.charged(f(text))
		}
	}
	ordered := func(holds func(order int) bool) func(a, b any) (bool, error) {
		return func(a, b any) (bool, error) {
			order, err := r.compare(a, b)
			return holds(order), err
		}
	}
	return template.FuncMap{
		"reply":    func() map[string]any { return r.reply },
		"index":    func(value any, path ...any) (any, error) { return r.find(value, path, true) },
		"get":      func(value any, path ...any) (any, error) { return r.find(value, path, false) },
		"default":  orDefault,
		"optional": optional,

		// A space is %20, since a plus sign stands for itself everywhere but in a query.
		"urlescape": plain(func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }),
		"urlquery":  plain(url.QueryEscape),
		"html":      plain(template.HTMLEscapeString),
		"js":        plain(template.JSEscapeString),
		"lower":     plain(strings.ToLower),
		"upper":     plain(strings.ToUpper),
		"trim":      plain(strings.TrimSpace),
		"b64enc":    plain(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
		"b64dec":    r.fromBase64,
		"toJson":    r.toJSON,
		"fromJson":  r.fromJSON,
		"urlparse":  r.parseURL,
		"replace":   r.replace,
		"join":      r.join,
		"printf":    r.printf,
		"print":     func(values ...any) (string, error) { return r.join("", values) },
		"println": func(values ...any) (string, error) {
			line, err := r.join(" ", values)
			return line + "\n", err
		},

		"eq": r.equal,
		"ne": func(a, b any) (bool, error) {
			same, err := r.equal(a, b)
			return !same, err
		},
		"lt": ordered(func(order int) bool { return order < 0 }),
		"le": ordered(func(order int) bool { return order <= 0 }),
		"gt": ordered(func(order int) bool { return order > 0 }),
		"ge": ordered(func(order int) bool { return order >= 0 }),
	}
}

// charge counts one string of that size against the limits.
func (r *renderer) charge(size int) error {
	switch r.work += size + 1; {
	case size > maxValue:
		return errTooLong
	case r.work > maxWork:
		return errTooMuchWork
	}
	return nil
}

func (r *renderer) charged(text string) (string, error) { return text, r.charge(len(text)) }

// chargeLoop counts all iterations of a range, whose body has that many nodes, against maxSteps.
func (r *renderer) chargeLoop(nodes int, value any) (any, error) {
	var rounds int
	switch v := value.(type) {
	case nil:
	case int:
		rounds = max(v, 0)
	case []any:
		rounds = len(v)
	case map[string]any:
		rounds = len(v)
		for key := range v { // The keys get sorted.
			if err := r.charge(len(key)); err != nil {
				return nil, err
			}
		}
	default:
		return nil, safeError("range needs a list, an object or a whole number")
	}
	if rounds > (maxSteps-r.steps)/nodes {
		return nil, errTooManySteps
	}
	r.steps += rounds * nodes
	return value, nil
}

// toText returns a string as it is, and any other value as JSON.
func (r *renderer) toText(value any) (string, error) {
	switch v := value.(type) {
	case nil:
		return "", errNull
	case string:
		return r.charged(v)
	}
	return r.toJSON(value)
}

func (r *renderer) toJSON(value any) (string, error) {
	encoded, err := encode(value)
	if err != nil {
		return "", err
	}
	return r.charged(string(encoded))
}

func (r *renderer) fromJSON(text string) (any, error) {
	// Decoded JSON takes several times the memory of its text, and far more if its values are tiny.
	r.work += 4*len(text) + 64*(strings.Count(text, ",")+strings.Count(text, "[")) + 384*strings.Count(text, "{")
	if err := r.charge(len(text)); err != nil {
		return nil, err
	}
	return decode([]byte(text))
}

func (r *renderer) fromBase64(text string) (string, error) {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	if err != nil {
		return "", safeError("the value is not base64")
	}
	return string(decoded), r.charge(len(text))
}

func (r *renderer) parseURL(text string) (map[string]any, error) {
	u, err := url.Parse(text)
	if err != nil {
		return nil, safeError("the value is not a URL")
	}
	password, _ := u.User.Password()
	return map[string]any{
		"scheme": u.Scheme, "username": u.User.Username(), "password": password,
		"host": u.Hostname(), "port": u.Port(), "path": u.Path, "query": u.RawQuery,
	}, r.charge(len(text))
}

// find follows a path of keys and indexes. A missing one is an error if strict is set, and otherwise gives nil.
func (r *renderer) find(value any, path []any, strict bool) (any, error) {
	for _, step := range path {
		key, err := r.toText(step)
		if err != nil {
			return nil, err
		}
		found := false
		switch v := value.(type) {
		case map[string]any:
			value, found = v[key]
		case []any:
			if i, ok := step.(int); ok && i >= 0 && i < len(v) {
				value, found = v[i], true
			}
		}
		if !found && strict {
			return nil, r.missing(key)
		} else if !found {
			return nil, nil
		}
	}
	return value, nil
}

func orDefault(fallback, value any) any {
	if value == nil || value == "" {
		return fallback
	}
	return value
}

// errNoValue ends a template whose key is to be left out.
var errNoValue = errors.New("no value")

// optional returns the first value that is not null or missing. If there is none, the template sets no key.
func optional(values ...any) (any, error) {
	for _, value := range values {
		if value != nil {
			return value, nil
		}
	}
	return nil, errNoValue
}

func (r *renderer) replace(old, with, text string) (string, error) {
	if err := r.charge(len(text)); err != nil {
		return "", err
	}
	if err := r.charge(len(text) + strings.Count(text, old)*(len(with)-len(old))); err != nil {
		return "", err
	}
	return strings.ReplaceAll(text, old, with), nil
}

func (r *renderer) join(separator string, values []any) (string, error) {
	var out strings.Builder
	for i, value := range values {
		text, err := r.toText(value)
		if err != nil {
			return "", err
		}
		if i > 0 {
			out.WriteString(separator)
		}
		if out.WriteString(text); out.Len() > maxValue {
			return "", errTooLong
		}
	}
	return r.charged(out.String())
}

// verb matches a printf verb. It excludes * widths and argument indexes, which could multiply the output.
var verb = regexp.MustCompile(`^%[-+# 0]{0,5}\d{0,3}(\.\d{1,3})?[%sdvqxX]`)

// printf formats one verb at a time, so that it stops at the limit.
func (r *renderer) printf(format string, values ...any) (string, error) {
	if err := r.charge(len(format)); err != nil {
		return "", err
	}
	var out strings.Builder
	for {
		text, _, more := strings.Cut(format, "%")
		if out.WriteString(text); !more {
			break
		}
		spec := verb.FindString(format[len(text):])
		format = format[len(text)+len(spec):]
		switch {
		case spec == "":
			return "", safeError("printf takes %s, %d, %v, %q, %x and %X, with a width of at most 999")
		case strings.HasSuffix(spec, "%"):
			out.WriteByte('%')
			continue
		case len(values) == 0:
			return "", safeError("printf has more verbs than values")
		}
		shown, err := r.toText(values[0])
		if err != nil {
			return "", err
		}
		flags, letter := spec[:len(spec)-1], spec[len(spec)-1]
		switch n, whole := values[0].(int); {
		case whole && letter != 's' && letter != 'q':
			fmt.Fprintf(&out, spec, n)
		case letter == 'd':
			fmt.Fprintf(&out, flags+"s", shown)
		default:
			fmt.Fprintf(&out, spec, shown)
		}
		if values = values[1:]; out.Len() > maxValue {
			return "", errTooLong
		}
	}
	if len(values) > 0 {
		return "", safeError("printf has more values than verbs")
	}
	return r.charged(out.String())
}

// equal compares text, since one broker's 5432 is the next one's "5432".
func (r *renderer) equal(a any, others ...any) (bool, error) {
	for _, b := range others {
		if a == nil || b == nil {
			if a == b {
				return true, nil
			}
		} else if order, err := r.compare(a, b); order == 0 || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}

// compare orders whole numbers by size, and all else as text.
func (r *renderer) compare(a, b any) (int, error) {
	x, errX := r.toText(a)
	y, errY := r.toText(b)
	if err := cmp.Or(errX, errY); err != nil {
		return 0, err
	}
	m, errM := strconv.Atoi(x)
	n, errN := strconv.Atoi(y)
	if errM == nil && errN == nil && m != n {
		return cmp.Compare(m, n), nil
	}
	return strings.Compare(x, y), nil
}
