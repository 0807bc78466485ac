package text

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns the bytes of a file or a reply into UTF-8. It removes a leading byte-order mark, and converts
// UTF-16 that starts with one. Other bytes are returned as they are, so the result may be invalid UTF-8.
func Decode(data []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // These decoders replace what is invalid, and never fail.
	return decoded
}

// TrimCredential removes what editors and echo add to a credential that is kept in a file: a leading
// UTF-8 byte-order mark and trailing line ends. It never decodes, since a credential can be any bytes.
func TrimCredential(s string) string {
	return strings.TrimRight(strings.TrimPrefix(s, "\uFEFF"), "\r\n")
}
