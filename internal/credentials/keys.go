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

// A move is a credential that is not under its own name.
type move struct{ name, key, why string }

// asidePrefix starts the key of a credential whose own name means something else.
const asidePrefix = "broker-"

var (
	unfit    = regexp.MustCompile(`[^-._a-zA-Z0-9]`)
	hostName = regexp.MustCompile(`^[-\w]{1,63}(\.[-\w]{1,63})*\.?$`)
	// uri asks only for a scheme and the characters of RFC 3986, since drivers list several hosts in one.
	uri = regexp.MustCompile(`^[a-zA-Z][-+.a-zA-Z0-9]*:([-\w.~:/?#\[\]@!$&'()*+,;=]|%[[:xdigit:]]{2})*$`)
)

// meanings holds what servicebinding.io promises of a key.
var meanings = map[string]struct {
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

// addKeys gives each credential a key that data does not have yet. Those that can keep their
// name go first, so that no other takes it.
func addKeys(data map[string][]byte, values map[string]json.RawMessage) []move {
	var moves []move
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		text := textOf(value)
		own, taken := data[name]
		meaning, known := meanings[name]
		switch {
		case len(validation.IsConfigMapKey(name)) > 0:
			moves = append(moves, move{name, fitKey(name), "Kubernetes refuses that name"})
		case taken && !bytes.Equal(own, text):
			moves = append(moves, move{name, asidePrefix + name, "servicebinding.io has its own use for that name"})
		case known && (!isTextOrNumber(value) || !meaning.fits(string(text))):
			moves = append(moves, move{name, asidePrefix + name, "it is not " + meaning.what})
		default:
			data[name] = text
		}
	}
	clashes := map[string]int{}
	for i := range moves {
		m := &moves[i]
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
	return moves
}

// fitKey returns a name that Kubernetes takes as a key, with room for a number after it.
func fitKey(name string) string {
	const maxLength = 240
	key := unfit.ReplaceAllString(name, "_")
	if key == "" || key[0] == '.' {
		key = "_" + key
	}
	return key[:min(len(key), maxLength)]
}

func isTextOrNumber(value json.RawMessage) bool {
	return strings.IndexByte(`"-0123456789`, value[0]) >= 0
}

// textOf returns a string raw, and any other value as the broker's own JSON without the spaces.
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
