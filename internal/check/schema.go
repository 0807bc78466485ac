package check

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/osb"
)

// The two values of $schema that both Chandler and Cloud Foundry know. Either may end in a #.
const (
	draft4 = "http://json-schema.org/draft-04/schema"
	draft6 = "http://json-schema.org/draft-06/schema"
)

// schemaFaults caches what is wrong with each schema, since plans often have the same ones.
type schemaFaults map[string]error

func (faults schemaFaults) of(schema []byte) error {
	fault, known := faults[string(schema)]
	if !known {
		fault = catalog.SchemaFault(string(schema))
		faults[string(schema)] = fault
	}
	return fault
}

func (c *checker) checkSchema(label string, schema osb.Schema, faults schemaFaults) {
	var compact bytes.Buffer
	if json.Compact(&compact, schema.Parameters) != nil {
		return // There is none.
	}
	var keys map[string]json.RawMessage
	_ = json.Unmarshal(compact.Bytes(), &keys) // The client keeps only objects.
	declared := c.expect(catalogSchemas, keys["$schema"] != nil, "%s has no $schema", label)
	fault := faults.of(compact.Bytes())
	if c.expect(catalogSchemas, fault == nil, "%s cannot be used: %v", label, fault) && declared {
		c.checkDraft(label, keys, faults)
	}
}

// checkDraft finds the valid schemas that Cloud Foundry refuses. It knows no draft after 6, knows none by an https
// address, and holds a schema of draft 6 to the rules of draft 4 as well.
func (c *checker) checkDraft(label string, keys map[string]json.RawMessage, faults schemaFaults) {
	var declared string
	_ = json.Unmarshal(keys["$schema"], &declared) // Anything but a string names no draft.
	draft := strings.TrimSuffix(declared, "#")
	if draft != draft6 {
		c.expect(catalogDraft, draft == draft4, "%s declares %.80q, which Cloud Foundry does not know", label, declared)
		return
	}
	keys["$schema"] = json.RawMessage(strconv.Quote(draft4))
	var asDraft4 bytes.Buffer
	encoder := json.NewEncoder(&asDraft4)
	encoder.SetEscapeHTML(false) // Escapes could take the schema over the limit on size.
	_ = encoder.Encode(keys)     // These values were decoded from JSON.
	fault := faults.of(bytes.TrimSpace(asDraft4.Bytes()))
	c.expect(catalogDraft, fault == nil, "%s declares draft 6, and Cloud Foundry reads it as draft 4, where %v", label, fault)
}
