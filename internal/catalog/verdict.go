package catalog

import "github.com/chandler-catalog/chandler/internal/memlimit"

// SchemaFault says why an import would not use a JSON Schema, or returns nil.
func SchemaFault(source string) error {
	defer memlimit.Decoding()()
	_, _, err := compile(source, hopeful)
	return err
}
