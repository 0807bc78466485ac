package record

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// maxFingerprintKeys keeps a record small. Past it, any change counts as a change to every key.
const maxFingerprintKeys = 128

// A Fingerprint tells whether parameters have changed, and reveals nothing of them to anyone who
// lacks the controller's key. Its zero value stands for no parameters.
type Fingerprint struct {
	// Key identifies the key. A fingerprint made with another cannot be checked.
	Key string `json:"key"`
	Sum string `json:"sum"`
	// Parts holds one sum for each top-level parameter, joined by dots.
	Parts string `json:"parts,omitempty"`
}

// A Fingerprinter makes the fingerprints of one object.
type Fingerprinter struct {
	Key []byte
	// Salt is the object's name, so that equal secrets in two objects look different.
	Salt string
}

// Of returns the fingerprint of parameters, given as canonical JSON by top-level key.
func (f Fingerprinter) Of(parameters map[string]json.RawMessage) Fingerprint {
	if len(parameters) == 0 {
		return Fingerprint{}
	}
	parts := make([]string, 0, len(parameters))
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		parts = append(parts, f.part(name, parameters[name]))
	}
	slices.Sort(parts)
	taken := Fingerprint{Key: f.sum("key")[:8], Sum: f.sum(parts...)}
	if len(parts) <= maxFingerprintKeys {
		taken.Parts = strings.Join(parts, ".")
	}
	return taken
}

// Includes reports whether the parameter had this value when the fingerprint was taken.
func (f Fingerprinter) Includes(taken Fingerprint, name string, value json.RawMessage) bool {
	return slices.Contains(strings.Split(taken.Parts, "."), f.part(name, value))
}

func (f Fingerprinter) part(name string, value json.RawMessage) string {
	return f.sum(f.Salt, name, string(value))[:11]
}

func (f Fingerprinter) sum(parts ...string) string {
	mac := hmac.New(sha256.New, f.Key)
	for _, part := range parts {
		mac.Write([]byte(part))
		mac.Write([]byte{0})
	}
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:16])
}

// Digest identifies values that are not secret.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

func (c Change) Digest() string {
	return Digest(c.Plan.ID, c.Request.Parameters.Sum, c.Request.Maintenance, c.Request.Rotate)
}
