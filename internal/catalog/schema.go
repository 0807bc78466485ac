package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"k8s.io/utils/lru"

	"github.com/chandler-catalog/chandler/internal/memlimit"
)

const (
	maxSchema = 64 << 10
	// cachedBytes bounds the compiled schemas that are kept.
	cachedBytes = 8 << 20
	// maxFaults is how many faults are worth putting into words.
	maxFaults = 1000
	schemaURL = "chandler:///parameters.json"
)

// A reading settles what cannot be judged here: formats, which brokers need not enforce, and
// patterns that only ECMAScript can run. Letting them all pass is not enough, since under not,
// oneOf or patternProperties a pass is what causes the fault. So a fault counts only if both
// readings find it.
type reading int

const (
	// hopeful lets every format and foreign pattern match.
	hopeful reading = iota
	// doubtful checks formats, and lets no foreign pattern match.
	doubtful
)

var formats = []string{
	"date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "iri", "iri-reference", "json-pointer",
	"period", "relative-json-pointer", "semver", "time", "uri", "uri-reference", "uri-template", "uuid",
}

type foreignPattern struct {
	source  string
	matches bool
}

func (p foreignPattern) String() string          { return p.source }
func (p foreignPattern) MatchString(string) bool { return p.matches }

var errBreaksDraft = errors.New("it breaks the rules of its draft")

// compile returns a usable schema and about how many bytes it takes, or says why there is
// none, always in the same words.
func compile(source string, r reading) (schema *jsonschema.Schema, size int, err error) {
	errBroken := errors.New("it has a broken reference or identifier")
	defer func() {
		if recover() != nil {
			schema, err = nil, errBroken
		}
	}()
	if len(source) > maxSchema {
		return nil, 0, fmt.Errorf("it is larger than %d KiB", maxSchema>>10)
	}
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if _, ok := doc.(map[string]any); err != nil || !ok {
		return nil, 0, errors.New("it is not a JSON object")
	}
	if anyValue(doc, 1, tooCostly) {
		return nil, 0, fmt.Errorf("it is nested more than %d deep, or has a number with a huge exponent", maxDepth)
	}
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft4)
	c.UseLoader(jsonschema.SchemeURLLoader{}) // The default one reads files.
	regexps := patterns{reading: r, known: map[string]jsonschema.Regexp{}}
	c.UseRegexpEngine(regexps.compile)
	if r == hopeful {
		for _, name := range formats {
			c.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(any) error { return nil }})
		}
	}
	if err = c.AddResource(schemaURL, doc); err == nil {
		schema, err = c.Compile(schemaURL)
	}
	if regexps.wanted > maxPatternBytes {
		// Which of them were compiled is a matter of chance, so none is relied on.
		return nil, 0, fmt.Errorf("its patterns would take more than %d MiB once compiled", maxPatternBytes>>20)
	}
	if err == nil {
		if err := checkCost(schema); err != nil {
			return nil, 0, err
		}
		return schema, 16*len(source) + strings.Count(source, "{")<<10 + regexps.wanted, nil
	}
	if _, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, 0, errors.New("its $ref or $schema names another document, which is never fetched")
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if cause, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			return nil, 0, fmt.Errorf("%w: %s", errBreaksDraft, join(describer{}.faults(cause), "; "))
		}
	}
	return nil, 0, errBroken
}

// tooCostly finds what would take exact arithmetic or recursion far too long.
func tooCostly(value any, depth int) bool {
	if number, ok := value.(json.Number); ok {
		_, exponent, _ := strings.Cut(strings.ToLower(string(number)), "e")
		return len(strings.TrimLeft(exponent, "+-0")) > 3
	}
	return depth > maxDepth
}

// readings compiles a schema for each reading when it is first needed. A broken one gives nil.
type readings [2]func() *jsonschema.Schema

// A cachedSchema is an entry of compiled.
type cachedSchema struct {
	readings readings
	size     int
}

// compiled holds the latest schemas, and compiledBytes their size. Both change only during a turn of limits.Decoding.
var (
	compiledBytes int
	compiled      = lru.NewWithEvictionFunc(0, func(_ lru.Key, evicted any) { compiledBytes -= evicted.(*cachedSchema).size })
)

// readingsOf must be called, and its result used, during one turn of limits.Decoding.
func readingsOf(source string) readings {
	if cached, ok := compiled.Get(source); ok {
		return cached.(*cachedSchema).readings
	}
	entry := &cachedSchema{size: len(source) + 1<<10}
	for r := range entry.readings {
		entry.readings[r] = sync.OnceValue(func() *jsonschema.Schema {
			schema, size, _ := compile(source, reading(r)) // The import has warned about it.
			entry.size, compiledBytes = entry.size+size, compiledBytes+size
			return schema
		})
	}
	for compiledBytes > cachedBytes {
		compiled.RemoveOldest()
	}
	compiled.Add(source, entry)
	compiledBytes += entry.size
	return entry.readings
}

// validate returns nil for a value that passes, or that the schema cannot judge.
func validate(schema *jsonschema.Schema, value any) (fault *jsonschema.ValidationError) {
	defer func() {
		if recover() != nil {
			fault = nil
		}
	}()
	if schema == nil || !affordable(schema, value) {
		return nil
	}
	fault, _ = errors.AsType[*jsonschema.ValidationError](schema.Validate(value))
	return fault
}

// CheckParameters checks the parameters of a create or a bind against a JSON Schema. No parameters
// count as an empty object. An empty or broken schema passes everything, since the last word is
// the broker's. The error names each bad field and what is allowed. At or under a JSON Pointer for
// which secret is true it shows no value, and no key that the schema does not declare itself.
// A nil secret means that nothing is secret.
func CheckParameters(schema string, params json.RawMessage, secret func(pointer string) bool) error {
	if schema == "" {
		return nil
	}
	if absent(params) {
		params = json.RawMessage("{}")
	}
	defer memlimit.Decoding()()
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(params))
	if err != nil {
		return errors.New("the parameters are not valid JSON") // The parser's error would quote them.
	}
	if anyValue(value, 1, tooCostly) {
		return nil
	}
	read := readingsOf(schema)
	first := validate(read[hopeful](), value)
	if first == nil {
		return nil
	}
	second := validate(read[doubtful](), value)
	if second == nil {
		return nil
	}
	switch a, b := countFaults(first), countFaults(second); {
	case min(a, b) > maxFaults:
		return FaultsError{fmt.Sprintf("the parameters break the schema in more than %d places; try a small part of them to see why", maxFaults)}
	case max(a, b) > maxFaults:
		return nil
	}
	d := newDescriber(schema, value, secret)
	confirmed := d.faults(second)
	faults := slices.DeleteFunc(d.faults(first), func(fault string) bool {
		_, found := slices.BinarySearch(confirmed, fault)
		return !found
	})
	if len(faults) == 0 {
		return nil
	}
	return FaultsError(faults)
}

// countFaults returns how many sentences it would take to describe an error.
func countFaults(e *jsonschema.ValidationError) int {
	count := 0
	switch k := e.ErrorKind.(type) {
	case *kind.Required:
		count = len(k.Missing)
	case *kind.Dependency:
		count = len(k.Missing)
	case *kind.DependentRequired:
		count = len(k.Missing)
	case *kind.AdditionalProperties:
		count = len(k.Properties)
	}
	for _, cause := range e.Causes {
		count += countFaults(cause)
	}
	return max(count, 1)
}

// A FaultsError holds a sentence for each fault in some parameters. One about a field starts with its JSON Pointer.
type FaultsError []string

func (e FaultsError) Error() string { return join(e, "; ") }

// CheckUpdateParameters is [CheckParameters] for an update, where sending no parameters leaves
// them as they are, and so always passes.
func CheckUpdateParameters(schema string, params json.RawMessage, secret func(pointer string) bool) error {
	if absent(params) {
		return nil
	}
	return CheckParameters(schema, params, secret)
}

// Updatable says whether an update schema permits a top-level key, with any value at all.
// An empty or broken schema permits every key.
func Updatable(schema, key string) bool {
	if schema == "" {
		return true
	}
	defer memlimit.Decoding()()
	for _, read := range readingsOf(schema) {
		if (keyCheck{key, map[*jsonschema.Schema]verdict{}}).of(read()).permitted {
			return true
		}
	}
	return false
}

type verdict struct{ permitted, declared bool }

// keyCheck judges one key by the schemas that apply to the top-level object.
type keyCheck struct {
	key  string
	seen map[*jsonschema.Schema]verdict
}

func (k keyCheck) of(s *jsonschema.Schema) verdict {
	if s == nil {
		return verdict{permitted: true}
	}
	if v, ok := k.seen[s]; ok {
		return v
	}
	k.seen[s] = verdict{permitted: true} // Ends a cycle of references.
	v := k.own(s)
	for _, part := range append([]*jsonschema.Schema{s.Ref}, s.AllOf...) {
		p := k.of(part)
		v = verdict{v.permitted && p.permitted, v.declared || p.declared}
	}
	branches := [][]*jsonschema.Schema{s.AnyOf, s.OneOf, {s.Then, s.Else}}
	for _, options := range branches {
		some := len(options) == 0
		for _, option := range options {
			o := k.of(option)
			some, v.declared = some || o.permitted, v.declared || o.declared
		}
		v.permitted = v.permitted && some
	}
	if never(s.UnevaluatedProperties) && !v.declared && s.If == nil && len(s.DependentSchemas) == 0 {
		v.permitted = false
	}
	k.seen[s] = v
	return v
}

// own applies the keywords of s itself.
func (k keyCheck) own(s *jsonschema.Schema) verdict {
	if never(s) || s.MaxProperties != nil && *s.MaxProperties == 0 || validate(s.PropertyNames, k.key) != nil {
		return verdict{}
	}
	var rules []*jsonschema.Schema
	if rule, ok := s.Properties[k.key]; ok {
		rules = append(rules, rule)
	}
	for pattern, rule := range s.PatternProperties {
		if pattern.MatchString(k.key) {
			rules = append(rules, rule)
		}
	}
	if len(rules) > 0 {
		return verdict{permitted: !slices.ContainsFunc(rules, never), declared: true}
	}
	switch additional := s.AdditionalProperties.(type) {
	case bool:
		return verdict{permitted: additional, declared: true}
	case *jsonschema.Schema:
		return verdict{permitted: !never(additional), declared: true}
	}
	return verdict{permitted: true}
}

func never(s *jsonschema.Schema) bool { return s != nil && s.Bool != nil && !*s.Bool }
