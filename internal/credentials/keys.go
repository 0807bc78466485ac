package credentials

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// A renamedKey is a credential that is stored under a key other than its name.
type renamedKey struct{ name, key, why string }

// renamedPrefix is added to the name of a credential that would otherwise misuse a servicebinding.io key.
const renamedPrefix = "broker-"

var (
	invalidKeyChars = regexp.MustCompile(`[^-._a-zA-Z0-9]`)
	hostName        = regexp.MustCompile(`^[-\w]{1,63}(\.[-\w]{1,63})*\.?$`)
	// uri asks only for a scheme and the characters of RFC 3986, since drivers list several hosts in one.
	uri = regexp.MustCompile(`^[a-zA-Z][-+.a-zA-Z0-9]*:([-\w.~:/?#\[\]@!$&'()*+,;=]|%[[:xdigit:]]{2})*$`)
)

// wellKnownKeys holds what servicebinding.io requires of the value of each key that it defines.
var wellKnownKeys = map[string]struct {
	what string
	fits func(text string) bool
}{
	"host": {"a host name or an IP address", func(text string) bool {
		_, err := netip.ParseAddr(text)
		return err == nil || hostName.MatchString(text)
	}},
	"port": {"a port number", func(text string) bool {
		port, err := strconv.ParseUint(text, 10, 16)
		return err == nil && port > 0
	}},
	"uri":          {"a URI", uri.MatchString},
	"username":     {"text", func(string) bool { return true }},
	"password":     {"text", func(string) bool { return true }},
	"certificates": {"PEM certificates", func(text string) bool { return holdsPEM(text, "CERTIFICATE") }},
	"private-key":  {"a PEM private key", func(text string) bool { return holdsPEM(text, "PRIVATE KEY") }},
}

func holdsPEM(text, kind string) bool {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, kind) {
			return true
		}
	}
	return false
}

// addKeys adds each credential to data under an unused key. Those that can keep their names are added first, so that
// a renamed credential cannot take one of those names.
func addKeys(data map[string][]byte, values map[string]json.RawMessage) []renamedKey {
	var renamed []renamedKey
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		text := textOf(value)
		own, taken := data[name]
		meaning, known := wellKnownKeys[name]
		switch {
		case len(validation.IsConfigMapKey(name)) > 0:
			renamed = append(renamed, renamedKey{name, validKey(name), "Kubernetes refuses that name"})
		case taken && !bytes.Equal(own, text):
			renamed = append(renamed, renamedKey{name, renamedPrefix + name, "servicebinding.io has its own use for that name"})
		case known && (!isTextOrNumber(value) || !meaning.fits(string(text))):
			renamed = append(renamed, renamedKey{name, renamedPrefix + name, "it is not " + meaning.what})
		default:
			data[name] = text
		}
	}
	clashes := map[string]int{}
	for i := range renamed {
		m := &renamed[i]
		base := m.key
		for data[m.key] != nil {
			clashes[base]++
			m.key = fmt.Sprintf("%s_%d", base, clashes[base]+1)
		}
		if m.key != base {
			m.why += fmt.Sprintf(", and %q is taken", base)
		}
		data[m.key] = textOf(values[m.name])
	}
	return renamed
}

// validKey turns a name into a valid Secret key, with room for a numeric suffix.
func validKey(name string) string {
	const maxLength = 240
	key := invalidKeyChars.ReplaceAllString(name, "_")
	if key == "" || key[0] == '.' {
		key = "_" + key
	}
	return key[:min(len(key), maxLength)]
}

func isTextOrNumber(value json.RawMessage) bool {
	return strings.IndexByte(`"-0123456789`, value[0]) >= 0
}

// textOf returns a JSON string without its quotes, and any other value as compact JSON.
func textOf(value json.RawMessage) []byte {
	var text string
	if value[0] == '"' && json.Unmarshal(value, &text) == nil {
		return append([]byte{}, text...)
	}
	var compact bytes.Buffer
	if json.Compact(&compact, value) != nil {
		return value
	}
	return compact.Bytes()
}
