package rules

import (
	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
)

// Retains reports whether deleting an object keeps what it has at the broker. Without a policy, only what was adopted is kept.
func Retains(policy v1.DeletionPolicy, externalID string, rec record.Record) bool {
	if policy != "" {
		return policy == v1.DeletionPolicyRetain
	}
	current := rec.Find(record.Current)
	return externalID != "" || current != nil && current.Adopted != ""
}

// RetainsBinding is [Retains] for a binding. Credentials to another namespace's instance are never
// kept, since its owners could then no longer revoke them.
func RetainsBinding(b *v1.ServiceBinding, rec record.Record) bool {
	shared := rec.Instance.ID != "" && rec.Instance.Namespace != b.Namespace
	return !shared && Retains(b.Spec.DeletionPolicy, b.Spec.ExternalID, rec)
}
