package credentials

import (
	"encoding/json"
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

// validKind is the form of spec.secret.type.
var validKind = regexp.MustCompile(`^[a-zA-Z0-9][-._a-zA-Z0-9]{0,62}$`)

// secretType returns the type of a Secret for a kind of service.
func secretType(kind string) corev1.SecretType {
	return corev1.SecretType("servicebinding.io/" + validKey(kind))
}

// defaultKind returns the value of the key type when the spec gives none: the broker's own credential of that
// name, or else the class's name. A Secret that was made with the class's name keeps it, since applications may
// look for that.
func defaultKind(values map[string]json.RawMessage, source Source) string {
	var kind string
	if json.Unmarshal(values[typeKey], &kind) != nil || !validKind.MatchString(kind) {
		return source.Class
	}
	if was := source.Existing; was != nil && (was.Type != secretType(kind) || string(was.Data[typeKey]) == source.Class) {
		return source.Class
	}
	return kind
}
