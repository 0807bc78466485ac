// Package saved is the format of a binding's private Secret, which holds what the broker said, whole.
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

// Type is the type of a private Secret.
const Type corev1.SecretType = "chandler.dev/replies" //nolint:gosec // It is a name, not a credential.

const (
	key = "replies.json"
	// version is the format that this release writes.
	version = 1
)

// Content is what a private Secret holds.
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
	// Inherited is set when a migrated Secret stands in for the reply, which is then derived from it.
	Inherited *credentials.Inherited `json:"inherited,omitempty"`
	// Seal shows that the controller wrote the reply, since whoever can write Secrets can write this one.
	Seal record.Fingerprint `json:"seal,omitzero"`
	// Origin shows that this controller had the reply from the binding's own broker.
	Origin string `json:"origin,omitempty"`
}

type stored struct {
	Version int `json:"v"`
	Content
}

// Decode reads a private Secret. Damaged content counts as none.
func Decode(secret *corev1.Secret) (Content, error) {
	var s stored
	err := json.Unmarshal(secret.Data[key], &s)
	if s.Version > version {
		return Content{}, fmt.Errorf("the Secret %s has version %d, and this release reads up to version %d; run the release that wrote it",
			secret.Name, s.Version, version)
	}
	if err != nil {
		return Content{}, nil //nolint:nilerr // Its content is lost, which the engine knows how to mend.
	}
	for i := range s.Replies {
		if r := &s.Replies[i]; r.Inherited != nil {
			r.Reply = r.Inherited.Reply()
		}
	}
	return s.Content, nil
}

// Encode returns the data of a private Secret. Where not all replies fit, only the last is in it.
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
