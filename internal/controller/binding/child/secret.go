package child

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/credentials"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
)

// These annotations list the keys that came from the spec, which tells them from those of others.
const (
	specLabels      = "chandler.dev/labels"
	specAnnotations = "chandler.dev/annotations"
)

// Secret keeps the Secret that applications read.
type Secret struct {
	owner  Owner
	source credentials.Source
	name   types.NamespacedName

	// rendered has no data until Sense succeeds.
	rendered credentials.Rendered
	// current is the Secret as last read or written, or nil. written says which.
	current *corev1.Secret
	written bool
	// former is the Secret's earlier name, until that one is deleted.
	former string
	// refused says why the Secret keeps its earlier name.
	refused *condition.Problem
}

// NewSecret returns the function that renders a reply.
func NewSecret(owner Owner, source credentials.Source) *Secret {
	b := owner.Binding
	s := &Secret{owner: owner, source: source, name: types.NamespacedName{Namespace: b.Namespace, Name: naming.SecretNameOf(b)}}
	if was := b.Status.Binding; was != nil && was.Name != s.name.Name {
		s.former = was.Name
	}
	return s
}

// Describe implements control.Function.
func (s *Secret) Describe() string { return fmt.Sprintf("Secret %q", s.name.Name) }

// Current returns the binding's Secret, or nil if it has none.
func (s *Secret) Current() *corev1.Secret { return s.current }

// UpToDate reports whether the Secret holds what the reply and the spec call for.
func (s *Secret) UpToDate() bool {
	return s.current != nil && s.rendered.Data != nil && sameData(s.current.Data, s.rendered.Data)
}

func sameData(a, b map[string][]byte) bool { return maps.EqualFunc(a, b, bytes.Equal) }

// Moving reports whether the Secret of an earlier name is still to be deleted.
func (s *Secret) Moving() bool { return s.former != "" }

// RefusedName says why the Secret keeps its earlier name, or returns nil.
func (s *Secret) RefusedName() *condition.Problem { return s.refused }

// Warnings describe the credentials that had to be renamed.
func (s *Secret) Warnings() []string { return s.rendered.Warnings }

// CheckFree says whose the Secret is, if the binding has none that it may write.
func (s *Secret) CheckFree(ctx context.Context) (*condition.Problem, error) {
	err := s.locate(ctx)
	if problem, ok := errors.AsType[*condition.Problem](err); ok {
		return s.described(problem), nil
	}
	return nil, err
}

func (s *Secret) described(problem *condition.Problem) *condition.Problem {
	return condition.Stall(problem.Reason, "%s: %s", s.Describe(), problem.Message)
}

// locate reads the Secret. While a new name is taken, the binding goes on with the earlier one.
func (s *Secret) locate(ctx context.Context) error {
	err := s.read(ctx)
	if problem, ok := errors.AsType[*condition.Problem](err); ok && s.Moving() {
		s.refused = s.described(problem)
		s.name.Name, s.former = s.former, ""
		return s.read(ctx)
	}
	return err
}

// read finds the Secret. It asks the API server only if the cache has one that seems not to be ours.
func (s *Secret) read(ctx context.Context) error {
	s.current = nil
	if s.name.Name == replysecret.Name(s.owner.Binding.Name) {
		return condition.Stall(condition.SecretConflict, "that is where the broker's reply is kept; choose another name in spec.secret.name")
	}
	secret := &corev1.Secret{}
	if err := s.owner.Client.Get(ctx, s.name, secret); err == nil && ownership.Owns(s.owner.Binding, secret) {
		s.current = secret
		return nil
	}
	if _, err := s.owner.SecretMeta(ctx, s.name); apierrors.IsNotFound(err) {
		return s.checkUnclaimed(ctx)
	} else if err != nil {
		return err
	}
	return s.readLive(ctx)
}

func (s *Secret) readLive(ctx context.Context) error {
	s.current = nil
	secret := &corev1.Secret{}
	if err := s.owner.APIReader.Get(ctx, s.name, secret); apierrors.IsNotFound(err) {
		return s.checkUnclaimed(ctx)
	} else if err != nil {
		return err
	}
	if ownership.Owns(s.owner.Binding, secret) {
		s.current = secret
		return nil
	}
	if other, ok := ownership.OwnerOf(secret); ok {
		return belongsTo(other.Name)
	}
	return condition.Stall(condition.SecretConflict, "it exists and is not Chandler's; delete it, or choose another name in spec.secret.name")
}

func belongsTo(binding string) error {
	return condition.Stall(condition.SecretConflict, "it belongs to binding %q; choose another name in spec.secret.name", binding)
}

func (s *Secret) heldBy(b *v1.ServiceBinding) bool {
	return b.Status.Binding != nil && b.Status.Binding.Name == s.name.Name
}

// checkUnclaimed leaves a deleted Secret for its binding to put back. Applications would
// otherwise find another binding's credentials in it.
func (s *Secret) checkUnclaimed(ctx context.Context) error {
	if s.heldBy(s.owner.Binding) {
		return nil
	}
	var rivals v1.ServiceBindingList
	if err := s.owner.List(ctx, &rivals, kube.SecretKey(s.name)); err != nil {
		return err
	}
	for i := range rivals.Items {
		if rival := &rivals.Items[i]; rival.Name != s.owner.Binding.Name && s.heldBy(rival) {
			return belongsTo(rival.Name)
		}
	}
	return nil
}

// Sense implements control.Function. The cache is behind a write, so what was written stands in for it.
func (s *Secret) Sense(ctx context.Context) error {
	if s.written {
		return nil
	}
	var fault error
	if s.rendered.Data == nil {
		s.rendered, fault = credentials.Render(s.owner.Binding.Spec.Secret, s.source)
	}
	if fault != nil && s.Moving() {
		// The last good Secret is the one of the earlier name.
		s.name.Name, s.former = s.former, ""
	}
	if err := s.locate(ctx); err != nil || fault == nil {
		return err
	}
	return condition.Stall(condition.RenderFailed, "%v", fault)
}

func (s *Secret) wanted() *corev1.Secret {
	b, want := s.owner.Binding, s.current.DeepCopy()
	if want == nil {
		want = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.name.Namespace, Name: s.name.Name}, Type: s.rendered.Type}
		if s.heldBy(b) && b.Status.SecretType != "" {
			want.Type = corev1.SecretType(b.Status.SecretType)
		}
	}
	s.owner.Own(want)
	applyEntries(want.Labels, b.Spec.Secret.Labels, want.Annotations, specLabels)
	applyEntries(want.Annotations, b.Spec.Secret.Annotations, want.Annotations, specAnnotations)
	want.Data = maps.Clone(s.rendered.Data)
	return want
}

// applyEntries replaces the entries that the annotation named list says came from the spec.
func applyEntries[V ~string](entries map[string]string, spec map[string]V, annotations map[string]string, list string) {
	for key := range strings.SplitSeq(annotations[list], ",") {
		if !strings.HasPrefix(key, "chandler.dev/") {
			delete(entries, key)
		}
	}
	for key, value := range spec {
		entries[key] = string(value)
	}
	if annotations[list] = strings.Join(slices.Sorted(maps.Keys(spec)), ","); len(spec) == 0 {
		delete(annotations, list)
	}
}

// Compare implements control.Function.
func (s *Secret) Compare() bool { return s.Moving() || s.stale() }

func (s *Secret) stale() bool {
	if s.current == nil || !sameData(s.current.Data, s.rendered.Data) {
		return true
	}
	want := s.wanted()
	return !maps.Equal(s.current.Labels, want.Labels) || !maps.Equal(s.current.Annotations, want.Annotations) ||
		!equality.Semantic.DeepEqual(s.current.OwnerReferences, want.OwnerReferences)
}

// Respond implements control.Function.
func (s *Secret) Respond(ctx context.Context) error {
	err := s.write(ctx)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		if err = s.readLive(ctx); err == nil {
			err = s.write(ctx)
		}
	}
	if s.written = err == nil; err != nil || !s.Moving() {
		return err
	}
	if _, err := s.remove(ctx, s.former); err != nil {
		return err
	}
	s.former = ""
	return nil
}

func (s *Secret) write(ctx context.Context) error {
	if !s.stale() {
		return nil
	}
	want := s.wanted()
	err := WriteSecret(ctx, s.owner.Client, s.current, want)
	if _, stored := errors.AsType[*alteredError](err); err != nil && !stored {
		return err
	}
	s.current = want
	for _, key := range slices.Sorted(maps.Keys(want.Data)) {
		if _, ours := s.rendered.Data[key]; !ours && err == nil {
			err = &alteredError{"data." + key}
		}
	}
	return err
}

// Cleanup implements control.Function.
func (s *Secret) Cleanup(ctx context.Context) (bool, error) {
	done := true
	for _, name := range []string{s.former, s.name.Name} {
		if name == "" {
			continue
		}
		gone, err := s.remove(ctx, name)
		if err != nil {
			return false, err
		}
		done = done && gone
	}
	return done, nil
}

// remove deletes a Secret if it is the binding's, and reports whether the binding is rid of it.
func (s *Secret) remove(ctx context.Context, name string) (bool, error) {
	secret := kube.Partial("Secret")
	err := s.owner.APIReader.Get(ctx, types.NamespacedName{Namespace: s.name.Namespace, Name: name}, secret)
	if err != nil || !ownership.Owns(s.owner.Binding, secret) {
		return true, client.IgnoreNotFound(err)
	}
	err = s.owner.Client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID})
	return len(secret.Finalizers) == 0, client.IgnoreNotFound(err)
}
