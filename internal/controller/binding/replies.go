package binding

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/credentials"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
	"github.com/chandler-catalog/chandler/osb"
)

// replies is the content of a binding's private Secret.
type replies struct {
	Replies  []keptReply
	Retained []string

	owner child.Owner
	// stored is the Secret as it was read, or nil if there is none.
	stored *corev1.Secret
}

type keptReply = replysecret.Reply

func seal(key []byte, id string, reply osb.Binding) record.Fingerprint {
	encoded, err := json.Marshal(reply)
	if err != nil {
		return record.Fingerprint{}
	}
	sum := record.Fingerprinter{Key: key, Salt: "reply"}.Of(map[string]json.RawMessage{id: encoded})
	sum.Parts = ""
	return sum
}

// decodeReplies reads a private Secret. A reply that was edited counts as lost. One that was
// sealed with another key, in another cluster, or not at all, cannot be checked and is kept.
func decodeReplies(key []byte, secret *corev1.Secret) (replies, error) {
	if overlong(secret) {
		return replies{}, nil
	}
	content, err := replysecret.Decode(secret)
	r := replies{Replies: content.Replies, Retained: content.Retained}
	r.Replies = slices.DeleteFunc(r.Replies, func(kept keptReply) bool {
		want := seal(key, kept.ID, kept.Reply)
		return kept.Seal.Key == want.Key && kept.Seal != want
	})
	return r, err
}

// overlong reports whether a private Secret lists far more than Chandler ever puts in one, and so
// counts as damaged. An empty entry takes a hundred times its text once it is decoded.
func overlong(secret *corev1.Secret) bool {
	const maxReplies, maxEndpoints = 64, 50_000
	for _, data := range secret.Data {
		if len(data) < 4<<10 {
			continue
		}
		var count struct{ Replies []struct{} }
		if _ = json.Unmarshal(data, &count); len(count.Replies) > maxReplies {
			return true
		}
		var outline struct {
			Replies []struct {
				Reply struct{ Endpoints []struct{} }
			}
		}
		_ = json.Unmarshal(data, &outline)
		endpoints := 0
		for _, kept := range outline.Replies {
			endpoints += len(kept.Reply.Endpoints)
		}
		if endpoints > maxEndpoints {
			return true
		}
	}
	return false
}

// inherited returns the migrated Secret that stands in for a reply, or nil.
func (r *replies) inherited(id string) *credentials.Inherited {
	for _, kept := range r.Replies {
		if kept.ID == id {
			return kept.Inherited
		}
	}
	return nil
}

func (r *replies) get(id string) (osb.Binding, bool) {
	for _, kept := range r.Replies {
		if kept.ID == id {
			return kept.Reply, true
		}
	}
	return osb.Binding{}, false
}

func (r *replies) latest() (osb.Binding, bool) {
	if len(r.Replies) == 0 {
		return osb.Binding{}, false
	}
	return r.Replies[len(r.Replies)-1].Reply, true
}

// put adds a reply, and drops those that the record no longer needs.
func (r *replies) put(rec record.Record, reply keptReply) {
	current := rec.Find(record.Current)
	r.Replies = append(slices.DeleteFunc(slices.Clone(r.Replies), func(kept keptReply) bool {
		return kept.ID == reply.ID || current == nil || kept.ID != rec.ID(current)
	}), reply)
}

// withReply returns a list that ends in reply, and has no other of its id.
func withReply(list []keptReply, reply keptReply) []keptReply {
	return append(slices.DeleteFunc(slices.Clone(list), func(kept keptReply) bool { return kept.ID == reply.ID }), reply)
}

func (r *replies) lifetimes() map[string]osb.BindingMetadata {
	lifetimes := map[string]osb.BindingMetadata{}
	for _, kept := range r.Replies {
		lifetimes[kept.ID] = kept.Reply.Metadata
	}
	return lifetimes
}

func (r *replies) retained() bool { return len(r.Retained) > 0 }

func (r *replies) retains(id string) bool { return slices.Contains(r.Retained, id) }

func hasCredentials(reply osb.Binding) bool {
	var values map[string]json.RawMessage
	return json.Unmarshal(reply.Credentials, &values) == nil && len(values) > 0
}
