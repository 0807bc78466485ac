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

// These annotations list the keys that came from the spec, to distinguish them from keys that others added.
const (
	specLabels      = "chandler.dev/labels"
	specAnnotations = "chandler.dev/annotations"
)

// Secret is the control function for the Secret that applications read.
type Secret struct {
	owner  Owner
	source credentials.Source
	name   types.NamespacedName

	// rendered has no data until Sense succeeds.
	rendered credentials.Rendered
	// current is the Secret as last read or written, or nil. written is set if it was written.
	current *corev1.Secret
	written bool
	// oldName is the Secret's name before a rename, until the Secret of that name is deleted.
	oldName string
	// renameProblem is set if the new name is taken, so that the Secret keeps its old one.
	renameProblem *condition.Problem
}

// NewSecret returns the function that renders a reply.
func NewSecret(owner Owner, source credentials.Source) *Secret {
	b := owner.Binding
	s := &Secret{owner: owner, source: source, name: types.NamespacedName{Namespace: b.Namespace, Name: naming.SecretNameOf(b)}}
	if was := b.Status.Binding; was != nil && was.Name != s.name.Name {
		s.oldName = was.Name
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

// Renaming reports whether spec.secret.name has changed and the old Secret is still to be deleted.
func (s *Secret) Renaming() bool { return s.oldName != "" }

// RenameProblem explains why the Secret keeps its old name, or returns nil.
func (s *Secret) RenameProblem() *condition.Problem { return s.renameProblem }

// Warnings describe the credentials that had to be renamed.
func (s *Secret) Warnings() []string { return s.rendered.Warnings }

// CheckConflict returns a problem if the Secret's name is taken and the binding has no earlier Secret to fall back on.
func (s *Secret) CheckConflict(ctx context.Context) (*condition.Problem, error) {
	err := s.locate(ctx)
	if problem, ok := errors.AsType[*condition.Problem](err); ok {
		return s.withName(problem), nil
	}
	return nil, err
}

func (s *Secret) withName(problem *condition.Problem) *condition.Problem {
	return condition.Stall(problem.Reason, "%s: %s", s.Describe(), problem.Message)
}

// locate reads the Secret. It falls back to the old name while the new one is taken.
func (s *Secret) locate(ctx context.Context) error {
	err := s.read(ctx)
	if problem, ok := errors.AsType[*condition.Problem](err); ok && s.Renaming() {
		s.renameProblem = s.withName(problem)
		s.name.Name, s.oldName = s.oldName, ""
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
	if err := s.owner.Cluster.Client.Get(ctx, s.name, secret); err == nil && ownership.Owns(s.owner.Binding, secret) {
		s.current = secret
		return nil
	}
	if _, err := s.owner.Cluster.SecretMeta(ctx, s.name); apierrors.IsNotFound(err) {
		return s.checkNotReserved(ctx)
	} else if err != nil {
		return err
	}
	return s.readFromAPIServer(ctx)
}

func (s *Secret) readFromAPIServer(ctx context.Context) error {
	s.current = nil
	secret := &corev1.Secret{}
	if err := s.owner.Cluster.APIReader.Get(ctx, s.name, secret); apierrors.IsNotFound(err) {
		return s.checkNotReserved(ctx)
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

// inStatusOf reports whether a binding's status names this Secret.
func (s *Secret) inStatusOf(b *v1.ServiceBinding) bool {
	return b.Status.Binding != nil && b.Status.Binding.Name == s.name.Name
}

// checkNotReserved refuses the name of a deleted Secret that another binding is going to recreate. That binding's
// applications would otherwise find the wrong credentials in it.
func (s *Secret) checkNotReserved(ctx context.Context) error {
	if s.inStatusOf(s.owner.Binding) {
		return nil
	}
	var others v1.ServiceBindingList
	if err := s.owner.Cluster.List(ctx, &others, kube.SecretKey(s.name)); err != nil {
		return err
	}
	for i := range others.Items {
		if other := &others.Items[i]; other.Name != s.owner.Binding.Name && s.inStatusOf(other) {
			return belongsTo(other.Name)
		}
	}
	return nil
}

// Sense implements control.Function. After a write it reads nothing, because the cache would be stale.
func (s *Secret) Sense(ctx context.Context) error {
	if s.written {
		return nil
	}
	err := s.locate(ctx)
	if s.rendered.Data != nil {
		return err
	}
	var renderErr error
	s.source.Existing = s.existing()
	if s.rendered, renderErr = credentials.Render(s.owner.Binding.Spec.Secret, s.source); renderErr != nil && s.Renaming() {
		// Postpone the rename, since the old Secret has the last good data.
		s.name.Name, s.oldName = s.oldName, ""
		err = s.locate(ctx)
	}
	if err != nil || renderErr == nil {
		return err
	}
	return condition.Stall(condition.RenderFailed, "%v", renderErr)
}

// existing returns the binding's Secret, or what the status remembers of it, or nil.
func (s *Secret) existing() *corev1.Secret {
	if was := s.owner.Binding.Status.SecretType; s.current == nil && was != "" {
		return &corev1.Secret{Type: corev1.SecretType(was)}
	}
	return s.current
}

func (s *Secret) wanted() *corev1.Secret {
	b, want := s.owner.Binding, s.current.DeepCopy()
	if want == nil {
		want = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.name.Namespace, Name: s.name.Name}, Type: s.rendered.Type}
		if s.inStatusOf(b) && b.Status.SecretType != "" {
			want.Type = corev1.SecretType(b.Status.SecretType)
		}
	}
	s.owner.Own(want)
	applyEntries(want.Labels, b.Spec.Secret.Labels, want.Annotations, specLabels)
	applyEntries(want.Annotations, b.Spec.Secret.Annotations, want.Annotations, specAnnotations)
	want.Data = maps.Clone(s.rendered.Data)
	return want
}

// applyEntries replaces the entries that came from an earlier spec with those of spec. annotations[list] records their keys.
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
func (s *Secret) Compare() bool { return s.Renaming() || s.stale() }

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
		if err = s.readFromAPIServer(ctx); err == nil {
			err = s.write(ctx)
		}
	}
	if s.written = err == nil; err != nil || !s.Renaming() {
		return err
	}
	if _, err := s.remove(ctx, s.oldName); err != nil {
		return err
	}
	s.oldName = ""
	return nil
}

func (s *Secret) write(ctx context.Context) error {
	if !s.stale() {
		return nil
	}
	want := s.wanted()
	err := WriteSecret(ctx, s.owner.Cluster.Client, s.current, want)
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
	for _, name := range []string{s.oldName, s.name.Name} {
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

// remove deletes a Secret if it is the binding's, and reports whether the binding no longer has a Secret of that name.
func (s *Secret) remove(ctx context.Context, name string) (bool, error) {
	secret := kube.Partial("Secret")
	err := s.owner.Cluster.APIReader.Get(ctx, types.NamespacedName{Namespace: s.name.Namespace, Name: name}, secret)
	if err != nil || !ownership.Owns(s.owner.Binding, secret) {
		return true, client.IgnoreNotFound(err)
	}
	err = s.owner.Cluster.Client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID})
	return len(secret.Finalizers) == 0, client.IgnoreNotFound(err)
}
