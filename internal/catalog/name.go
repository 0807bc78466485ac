package catalog

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	hashLength = 10
	// With its hash, a name is at most 63 characters, and so also fits a label.
	maxSlug = 63 - 1 - hashLength
)

// identityHash returns the hash that ends an object's name. Stored objects are recognised by it, because the name is
// the one part of an object that nobody can edit. The encoding must never change.
func identityHash(broker string, ids ...string) string {
	encoded := fmt.Appendf(nil, "%d:%s", len(broker), broker)
	for _, id := range ids {
		encoded = fmt.Appendf(encoded, "%d:%s", len(id), id)
	}
	sum := sha256.Sum256(encoded)
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:hashLength])
}

// names holds the names of stored objects by their identity hash.
type names map[string]string

func namesOf[T metav1.Object](objects []T) names {
	known := make(names, len(objects))
	for _, object := range objects {
		name := object.GetName()
		hash := name[strings.LastIndexByte(name, '-')+1:]
		if other, ok := known[hash]; !ok || name < other {
			known[hash] = name
		}
	}
	return known
}

// name returns the name of the stored object with this hash, or else makes a new name from title.
func (n names) name(hash, title string) string {
	if name, ok := n[hash]; ok {
		return name
	}
	words := strings.FieldsFunc(strings.ToLower(title), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	if len(words) == 0 {
		return hash
	}
	slug := strings.Join(words, "-")
	return strings.TrimRight(slug[:min(len(slug), maxSlug)], "-") + "-" + hash
}
