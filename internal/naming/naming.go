// Package naming derives the names of related objects, so that the controller and the clients agree on them.
package naming

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// InstanceOf returns the instance that a binding's spec names.
func InstanceOf(b *v1.ServiceBinding) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(b.Spec.InstanceRef.Namespace, b.Namespace), Name: b.Spec.InstanceRef.Name}
}

// SecretNameOf returns the name of the Secret that a binding's spec asks for.
func SecretNameOf(b *v1.ServiceBinding) string { return cmp.Or(b.Spec.Secret.Name, b.Name) }

// AuthSecret returns the name of the Secret that holds a broker's login, if it has one.
func AuthSecret(b *v1.ServiceBroker) string {
	switch auth := b.Spec.Auth; {
	case auth == nil:
	case auth.Basic != nil:
		return auth.Basic.SecretRef.Name
	case auth.Bearer != nil:
		return auth.Bearer.SecretRef.Name
	case auth.OAuth2 != nil:
		return auth.OAuth2.SecretRef.Name
	}
	return ""
}

// Lease names the lease of a shard. Shards of different releases must agree on it.
func Lease(shard string) string {
	if shard == "" {
		return "chandler"
	}
	return fmt.Sprintf("chandler-%.8x", sha256.Sum256([]byte(shard)))
}

// Suffixed returns name with a suffix and a hash, cut to fit a limit.
func Suffixed(name, suffix string, limit int) string {
	sum := sha256.Sum256([]byte(name))
	tail := "-" + suffix + "-" + hex.EncodeToString(sum[:4])
	return strings.TrimRight(name[:min(len(name), limit-len(tail))], ".-") + tail
}
