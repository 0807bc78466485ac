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
	// maxFaults is the most faults that are described one by one.
	maxFaults = 1000
	schemaURL = "chandler:///parameters.json"
)

// A strictness decides how to treat what Chandler cannot check: formats, which brokers need not enforce, and patterns
// that only ECMAScript can run. Letting them all match is not enough, since under not, oneOf or patternProperties a
// match is what causes the fault. So a fault counts only if it is found at both strictnesses.
type strictness int

const (
	// lenient lets every format and unsupported pattern match, and has no rules that are impossible to meet.
	lenient strictness = iota
	// strict checks formats, and lets no unsupported pattern match.
	strict
)

var formats = []string{
	"date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "iri", "iri-reference", "json-pointer",
	"period", "relative-json-pointer", "semver", "time", "uri", "uri-reference", "uri-template", "uuid",
}

var errBreaksDraft = errors.New("it breaks the rules of its draft")

// compile returns a schema and its approximate size in bytes. The same source always gives the same error text.
func compile(source string, r strictness) (schema *jsonschema.Schema, size int, err error) {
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
	regexps := patterns{strictness: r, known: map[string]jsonschema.Regexp{}}
	c.UseRegexpEngine(regexps.compile)
	if r == lenient {
		for _, name := range formats {
			c.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(any) error { return nil }})
		}
	}
	if err = c.AddResource(schemaURL, doc); err == nil {
		schema, err = c.Compile(schemaURL)
	}
	if regexps.totalBytes > maxPatternBytes {
		// Which patterns were compiled before the limit depends on map order, so the whole schema is refused.
		return nil, 0, fmt.Errorf("its patterns would take more than %d MiB once compiled", maxPatternBytes>>20)
	}
	if err == nil {
		if err := checkCost(schema); err != nil {
			return nil, 0, err
		}
		return schema, 16*len(source) + strings.Count(source, "{")<<10 + regexps.totalBytes, nil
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

// compiledVariants compiles a schema for each strictness when it is first needed. A broken schema gives nil.
type compiledVariants [2]func() *jsonschema.Schema

// A cachedSchema is an entry of compiled.
type cachedSchema struct {
	variants compiledVariants
	size     int
}

// compiled caches recent schemas, and compiledBytes is their size. [memlimit.LockDecoding] guards both.
var (
	compiledBytes int
	compiled      = lru.NewWithEvictionFunc(0, func(_ lru.Key, evicted any) { compiledBytes -= evicted.(*cachedSchema).size })
)

// variantsOf returns a schema from the cache. The caller must hold [memlimit.LockDecoding] while it uses the result.
func variantsOf(source string) compiledVariants {
	if cached, ok := compiled.Get(source); ok {
		return cached.(*cachedSchema).variants
	}
	entry := &cachedSchema{size: len(source) + 1<<10}
	for r := range entry.variants {
		entry.variants[r] = sync.OnceValue(func() *jsonschema.Schema {
			schema, size, _ := compile(source, strictness(r)) // The import has warned about it.
			if schema != nil && strictness(r) == lenient {
				dropImpossibleRules(schema)
			}
			entry.size, compiledBytes = entry.size+size, compiledBytes+size
			return schema
		})
	}
	for compiledBytes > cachedBytes {
		compiled.RemoveOldest()
	}
	compiled.Add(source, entry)
	compiledBytes += entry.size
	return entry.variants
}

// validate returns nil for a value that passes, or that the schema cannot judge.
func validate(schema *jsonschema.Schema, value any) (fault *jsonschema.ValidationError) {
	defer func() {
		if recover() != nil {
			fault = nil
		}
	}()
	if schema == nil || !withinBudget(schema, value) {
		return nil
	}
	fault, _ = errors.AsType[*jsonschema.ValidationError](schema.Validate(value))
	return fault
}

// CheckParameters checks the parameters of a create or a bind against a JSON Schema. No parameters count as an empty
// object. An empty or broken schema passes everything, since the broker makes the final check. The error names each
// bad field and what is allowed. At or under a JSON Pointer for which secret is true it shows no value, and no key
// that the schema does not declare itself. A nil secret means that nothing is secret.
func CheckParameters(schema string, params json.RawMessage, secret func(pointer string) bool) error {
	if schema == "" {
		return nil
	}
	if absent(params) {
		params = json.RawMessage("{}")
	}
	defer memlimit.LockDecoding()()
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(params))
	if err != nil {
		return errors.New("the parameters are not valid JSON") // The parser's error would quote them.
	}
	if anyValue(value, 1, tooCostly) {
		return nil
	}
	variants := variantsOf(schema)
	first := validate(variants[lenient](), value)
	if first == nil {
		return nil
	}
	second := validate(variants[strict](), value)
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

// SchemaFault says why an import would not use a JSON Schema, or returns nil.
func SchemaFault(source string) error { return inspect(source).err }

// schemaFindings is what is wrong with a schema.
type schemaFindings struct {
	// err is why none of the schema is enforced.
	err error
	// impossible describes the rules that no value can meet, in a schema that is otherwise enforced.
	impossible []string
}

func inspect(source string) schemaFindings {
	defer memlimit.LockDecoding()()
	schema, _, err := compile(source, lenient)
	if err != nil {
		return schemaFindings{err: err}
	}
	return schemaFindings{impossible: dropImpossibleRules(schema)}
}
