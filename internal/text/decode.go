package text

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns the bytes of a file or a reply into UTF-8. It removes a leading byte-order mark, and converts
// UTF-16 that starts with one. Other bytes are returned as they are, so the result may be invalid UTF-8.
func Decode(data []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // These decoders replace what is invalid, and never fail.
	return decoded
}
