package catalog

import "github.com/chandler-catalog/chandler/internal/limits"

// SchemaFault says why an import would not use a JSON Schema, or returns nil.
func SchemaFault(source string) error {
	defer limits.Decoding()()
	_, _, err := compile(source, hopeful)
	return err
}
