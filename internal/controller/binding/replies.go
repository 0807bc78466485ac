package binding

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
	"github.com/chandler-catalog/chandler/osb"
)

// replies is the content of a binding's reply Secret.
type replies struct {
	Replies  []replysecret.Reply
	Retained []string

	binding *v1.ServiceBinding
	// secret is the Secret as it was last read or written, or nil if there is none.
	secret *corev1.Secret
}

// seal returns a keyed hash of a reply, which shows whether it has been edited.
func seal(key []byte, id string, reply osb.Binding) record.Fingerprint {
	encoded, err := json.Marshal(reply)
	if err != nil {
		return record.Fingerprint{}
	}
	sum := record.Fingerprinter{Key: key, Salt: "reply"}.Of(map[string]json.RawMessage{id: encoded})
	sum.Parts = ""
	return sum
}

// origin returns a keyed hash of where a reply came from. The seal alone would still be valid if the reply
// were copied to a binding that adopts the same id from another broker.
func origin(key []byte, rec record.Record, seal record.Fingerprint) string {
	from := strings.Join([]string{rec.Broker.Namespace, rec.Instance.ID, seal.Sum}, "\x00")
	return record.Fingerprinter{Key: key, Salt: "origin"}.Of(map[string]json.RawMessage{from: nil}).Sum
}

// decodeReplies reads a reply Secret, and drops the replies that were edited. It keeps a reply that has no
// seal or was sealed with another key, as in another cluster, because such a reply cannot be checked.
func decodeReplies(key []byte, secret *corev1.Secret) (replies, error) {
	if tooManyEntries(secret) {
		return replies{}, nil
	}
	content, err := replysecret.Decode(secret)
	unedited := slices.DeleteFunc(content.Replies, func(stored replysecret.Reply) bool {
		want := seal(key, stored.ID, stored.Reply)
		return stored.Seal.Key == want.Key && stored.Seal != want
	})
	return replies{Replies: unedited, Retained: content.Retained}, err
}

// tooManyEntries reports whether a reply Secret lists far more than Chandler ever writes, and so counts as
// damaged. It runs before decoding, because a decoded empty entry takes a hundred times as much memory as its text.
func tooManyEntries(secret *corev1.Secret) bool {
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
		for _, stored := range outline.Replies {
			endpoints += len(stored.Reply.Endpoints)
		}
		if endpoints > maxEndpoints {
			return true
		}
	}
	return false
}

// toSecret returns the Secret to write.
func (r *replies) toSecret() (secret *corev1.Secret, err error) {
	if secret = r.secret.DeepCopy(); secret == nil {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.binding.Namespace, Name: replysecret.Name(r.binding.Name)}, Type: replysecret.Type}
	}
	ownership.Mark(r.binding, secret)
	secret.Data, err = replysecret.Content{Replies: r.Replies, Retained: r.Retained}.Encode()
	return secret, err
}

func (r *replies) resourceVersion() string {
	if r.secret == nil {
		return ""
	}
	return r.secret.ResourceVersion
}

// find returns the entry of an id, or the zero value.
func (r *replies) find(id string) replysecret.Reply {
	if i := slices.IndexFunc(r.Replies, func(stored replysecret.Reply) bool { return stored.ID == id }); i >= 0 {
		return r.Replies[i]
	}
	return replysecret.Reply{}
}

func (r *replies) get(id string) (osb.Binding, bool) {
	stored := r.find(id)
	return stored.Reply, stored.ID == id
}

// put adds a reply, and drops all others except that of the current credentials.
func (r *replies) put(rec record.Record, reply replysecret.Reply) {
	current := rec.Find(record.Current)
	r.Replies = append(slices.DeleteFunc(slices.Clone(r.Replies), func(stored replysecret.Reply) bool {
		return stored.ID == reply.ID || current == nil || stored.ID != rec.ID(current)
	}), reply)
}

// withReply returns a copy of the list that ends in reply, and has no other entry of its id.
func withReply(list []replysecret.Reply, reply replysecret.Reply) []replysecret.Reply {
	return append(slices.DeleteFunc(slices.Clone(list), func(stored replysecret.Reply) bool { return stored.ID == reply.ID }), reply)
}

func (r *replies) lifetimes() map[string]osb.BindingMetadata {
	lifetimes := map[string]osb.BindingMetadata{}
	for _, stored := range r.Replies {
		lifetimes[stored.ID] = stored.Reply.Metadata
	}
	return lifetimes
}
