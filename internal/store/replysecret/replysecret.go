// Package replysecret defines the format of a binding's reply Secret, which holds the broker's complete replies. A
// broker may reveal credentials only once, so the user's Secret is rendered from this copy.
package replysecret

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/chandler-catalog/chandler/internal/credentials"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// Type is the type of a reply Secret.
const Type corev1.SecretType = "chandler.dev/replies"

const (
	key = "replies.json"
	// version is the format that this release writes.
	version = 1
)

// Content is what a reply Secret holds.
type Content struct {
	// Replies is in the order of arrival.
	Replies []Reply `json:"replies,omitempty"`
	// Retained lists the ids that a deleted binding left at the broker.
	Retained []string `json:"retained,omitempty"`
}

// Reply is what is known of one binding at the broker.
type Reply struct {
	ID    string      `json:"id"`
	Reply osb.Binding `json:"reply,omitzero"`
	// Inherited is set for a migrated binding, whose original reply is unknown. Reply is then derived from it.
	Inherited *credentials.Inherited `json:"inherited,omitempty"`
	// Borrowed holds the keys that Service Catalog copied from other Secrets into a migrated binding's. Each reply hands them on to the next.
	Borrowed map[string][]byte `json:"borrowed,omitempty"`
	// Seal is an HMAC that proves that the controller saved the reply. Anyone who can write Secrets could forge one.
	Seal record.Fingerprint `json:"seal,omitzero"`
	// Origin is an HMAC that proves that the reply came from the binding's own broker.
	Origin string `json:"origin,omitempty"`
}

type stored struct {
	Version int `json:"v"`
	Content
}

// Decode reads a reply Secret. Damaged content is treated as empty.
func Decode(secret *corev1.Secret) (Content, error) {
	var s stored
	err := json.Unmarshal(secret.Data[key], &s)
	if s.Version > version {
		return Content{}, fmt.Errorf("the Secret %s has version %d, and this release reads up to version %d; run the release that wrote it",
			secret.Name, s.Version, version)
	}
	if err != nil {
		return Content{}, nil //nolint:nilerr // Its content is lost, which the engine recovers from.
	}
	for i := range s.Replies {
		if r := &s.Replies[i]; r.Inherited != nil {
			r.Reply = r.Inherited.Reply()
		}
	}
	return s.Content, nil
}

// Encode returns the data of a reply Secret. If the replies do not all fit, it keeps only the last.
func (c Content) Encode() (map[string][]byte, error) {
	c.Replies = slices.Clone(c.Replies)
	for i := range c.Replies {
		if r := &c.Replies[i]; r.Inherited != nil {
			r.Reply = osb.Binding{}
		}
	}
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(stored{version, c})
	if buf.Len() > corev1.MaxSecretSize && len(c.Replies) > 1 {
		c.Replies = c.Replies[len(c.Replies)-1:]
		return c.Encode()
	}
	return map[string][]byte{key: buf.Bytes()}, err
}

// Name returns the name of the Secret that keeps a binding's replies.
func Name(binding string) string { return naming.Suffixed(binding, "reply", 253) }
