package record

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
)

// maxFingerprintKeys limits [Fingerprint.Parts], to keep a record small. With more parameters than this, Parts is
// omitted, and a change to any parameter counts as a change to all.
const maxFingerprintKeys = 128

// A Fingerprint is an HMAC of parameters. It shows whether they have changed, without revealing them to anyone who
// lacks the controller's key. The zero value stands for no parameters.
type Fingerprint struct {
	// Key identifies the HMAC key. Fingerprints that were made with different keys cannot be compared.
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
	for name, value := range parameters {
		parts = append(parts, f.part(name, value))
	}
	slices.Sort(parts)
	fingerprint := Fingerprint{Key: f.sum("key")[:8], Sum: f.sum(parts...)}
	if len(parts) <= maxFingerprintKeys {
		fingerprint.Parts = strings.Join(parts, ".")
	}
	return fingerprint
}

// Includes reports whether the parameter had this value when the fingerprint was taken.
func (f Fingerprinter) Includes(fingerprint Fingerprint, name string, value json.RawMessage) bool {
	return slices.Contains(strings.Split(fingerprint.Parts, "."), f.part(name, value))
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

// Digest returns a short hash of values that are not secret.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// Digest returns a value that is equal for two changes that ask for the same thing. It ignores the context object.
func (c Change) Digest() string {
	return Digest(c.Plan.ID, c.Request.Parameters.Sum, c.Request.Maintenance, c.Request.Rotate)
}
