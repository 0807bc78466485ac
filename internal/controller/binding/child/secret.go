package child

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/credentials"
	"github.com/chandler-catalog/chandler/osb"
)

// Secret keeps the Secret that applications read.
type Secret struct {
	owner Owner
	reply osb.Binding
	name  types.NamespacedName

	data     map[string][]byte
	warnings []string
	// current is the Secret as last read or written, or nil. written says which.
	current *corev1.Secret
	written bool
	// former is the Secret's earlier name, until that one is deleted.
	former string
}

// NewSecret returns the function that renders a reply.
func NewSecret(owner Owner, reply osb.Binding) *Secret {
	b := owner.Binding
	s := &Secret{owner: owner, reply: reply, name: types.NamespacedName{Namespace: b.Namespace, Name: cluster.SecretNameOf(b)}}
	if was := b.Status.Binding; was != nil && was.Name != s.name.Name {
		s.former = was.Name
	}
	return s
}

// Describe implements control.Function.
func (s *Secret) Describe() string { return fmt.Sprintf("Secret %q", s.name.Name) }

// Current returns the binding's Secret, or nil if it has none.
func (s *Secret) Current() *corev1.Secret { return s.current }

// Warnings describe the credentials that had to be renamed.
func (s *Secret) Warnings() []string { return s.warnings }

// CheckFree says whose the Secret is, if it is not the binding's to write.
func (s *Secret) CheckFree(ctx context.Context) (*condition.Problem, error) {
	err := s.read(ctx)
	if problem, ok := err.(*condition.Problem); ok { //nolint:errorlint // read returns it bare.
		return condition.Stall(problem.Reason, "%s: %s", s.Describe(), problem.Message), nil
	}
	return nil, err
}

// read finds the Secret. It asks the API server only if the cache has one that seems not to be ours.
func (s *Secret) read(ctx context.Context) error {
	s.current = nil
	secret := &corev1.Secret{}
	if err := s.owner.Client.Get(ctx, s.name, secret); err == nil && s.owner.Owns(secret) {
		s.current = secret
		return nil
	}
	if _, err := s.owner.SecretMeta(ctx, s.name); err != nil {
		return client.IgnoreNotFound(err)
	}
	return s.readLive(ctx)
}

func (s *Secret) readLive(ctx context.Context) error {
	s.current = nil
	secret := &corev1.Secret{}
	if err := s.owner.Live.Get(ctx, s.name, secret); err != nil {
		return client.IgnoreNotFound(err)
	}
	if s.owner.Owns(secret) {
		s.current = secret
		return nil
	}
	if other, ok := OwnerOf(secret); ok {
		return condition.Stall(condition.SecretConflict, "it belongs to binding %q; choose another name in spec.secret.name", other.Name)
	}
	return condition.Stall(condition.SecretConflict, "it exists and is not Chandler's; delete it, or choose another name in spec.secret.name")
}

// Sense implements control.Function. The cache is behind a write, so what was written stands in for it.
func (s *Secret) Sense(ctx context.Context) error {
	if s.written {
		return nil
	}
	err := s.read(ctx)
	if err == nil {
		s.data, s.warnings, err = credentials.Keys(s.reply.Credentials)
	}
	return err
}

func (s *Secret) wanted() *corev1.Secret {
	want := s.current.DeepCopy()
	if want == nil {
		want = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.name.Namespace, Name: s.name.Name}}
	}
	s.owner.Own(want)
	want.Data = s.data
	return want
}

// Compare implements control.Function.
func (s *Secret) Compare() bool { return s.former != "" || s.stale() }

func (s *Secret) stale() bool {
	return s.current == nil || !equality.Semantic.DeepEqual(s.current, s.wanted())
}

// Respond implements control.Function.
func (s *Secret) Respond(ctx context.Context) error {
	err := s.write(ctx)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		if err = s.readLive(ctx); err == nil {
			err = s.write(ctx)
		}
	}
	if s.written = err == nil; err != nil || s.former == "" {
		return err
	}
	if _, err := s.remove(ctx, s.former); err != nil {
		return err
	}
	s.former = ""
	return nil
}

func (s *Secret) write(ctx context.Context) error {
	want := s.wanted()
	var err error
	switch {
	case s.current == nil:
		err = s.owner.Client.Create(ctx, want)
	case s.stale():
		err = s.owner.Client.Update(ctx, want)
	}
	if err == nil {
		s.current = want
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
	secret := cluster.Partial("Secret")
	err := s.owner.Live.Get(ctx, types.NamespacedName{Namespace: s.name.Namespace, Name: name}, secret)
	if err != nil || !s.owner.Owns(secret) {
		return true, client.IgnoreNotFound(err)
	}
	err = s.owner.Client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID})
	return len(secret.Finalizers) == 0, client.IgnoreNotFound(err)
}
