package child

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/condition"
)

// An alteredError means that the API server stored something other than what was written, so retrying would never converge.
type alteredError struct{ field string }

func (e *alteredError) Error() string {
	return "the API server did not store " + e.field + " as Chandler wrote it; an operator must exempt it from the admission webhook or policy that changes it"
}

// alteration returns the first part of a Secret that was sent and not stored, or nil.
func alteration(sent, stored *corev1.Secret) error {
	field := cmp.Or(
		firstLost("data.", sent.Data, stored.Data),
		firstLost("metadata.labels.", ownEntries(sent.Labels, sent.Annotations[specLabels]), stored.Labels),
		firstLost("metadata.annotations.", ownEntries(sent.Annotations, sent.Annotations[specAnnotations]), stored.Annotations))
	if field == "" && hasBindingRef(sent) != hasBindingRef(stored) {
		field = "metadata.ownerReferences"
	}
	if field == "" {
		return nil
	}
	return &alteredError{field}
}

// ownEntries returns the labels or annotations that are Chandler's, or in the list of those from the spec.
func ownEntries(entries map[string]string, fromSpec string) map[string]string {
	own := maps.Clone(entries)
	maps.DeleteFunc(own, func(key, _ string) bool {
		return !strings.HasPrefix(key, "chandler.dev/") && !slices.Contains(strings.Split(fromSpec, ","), key)
	})
	return own
}

func firstLost[V string | []byte](prefix string, sent, stored map[string]V) string {
	for _, key := range slices.Sorted(maps.Keys(sent)) {
		if value, ok := stored[key]; !ok || string(value) != string(sent[key]) {
			return prefix + key
		}
	}
	return ""
}

// WriteSecret creates want if current is nil, and otherwise updates current to want, unless it has changed since it was
// read. Afterwards want holds what was stored, even if the error says that admission altered it.
func WriteSecret(ctx context.Context, c client.Client, current, want *corev1.Secret) error {
	sent := want.DeepCopy()
	if err := putSecret(ctx, c, current, want); err != nil {
		return err
	}
	return alteration(sent, want)
}

func putSecret(ctx context.Context, c client.Client, current, want *corev1.Secret) error {
	switch {
	case current == nil:
		return c.Create(ctx, want)
	case !ptr.Deref(current.Immutable, false) || sameData(current.Data, want.Data):
		// A patch, because the cached copy lacks kubectl's annotation.
		return c.Patch(ctx, want, client.MergeFromWithOptions(current, client.MergeFromWithOptimisticLock{}))
	case len(current.Finalizers) > 0:
		return condition.Stall(condition.SecretConflict,
			"it is immutable, and its finalizers (%s) keep it from being replaced; remove them", strings.Join(current.Finalizers, ", "))
	}
	want.ObjectMeta = metav1.ObjectMeta{
		Namespace: want.Namespace, Name: want.Name, Labels: want.Labels, Annotations: want.Annotations, OwnerReferences: want.OwnerReferences,
	}
	// Admission runs before the check for an existing name, so a dry run shows whether the replacement would be accepted.
	if err := c.Create(ctx, want.DeepCopy(), client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	if err := c.Delete(ctx, current, client.Preconditions{UID: &current.UID, ResourceVersion: &current.ResourceVersion}); err != nil {
		return err
	}
	return c.Create(ctx, want)
}
