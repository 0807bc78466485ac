package catalog

// SchemaFault says why an import would not use a JSON Schema, or returns nil.
func SchemaFault(source string) error {
	_, err := compile(source, hopeful)
	return err
}
