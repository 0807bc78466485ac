package binding

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
	"github.com/chandler-catalog/chandler/osb"
)

// writableFor is how long a namespace that took a Secret is assumed to take another.
const writableFor = 5 * time.Second

func vaultName(binding string) string { return replysecret.Name(binding) }

// vault keeps the broker's replies in a private Secret beside each binding. Users' Secrets are
// rendered from that copy, so repairing one needs no broker.
type vault struct {
	*kube.Cluster

	mu sync.Mutex
	// spares holds the replies in use, since the broker may never say them again: a write can fail,
	// and anyone can delete or edit their Secret.
	spares map[types.NamespacedName][]keptReply
	// largeSpares holds the size of the large ones, by namespace.
	largeSpares map[string]int
	// written holds the version of each Secret that was written and is not yet in the cache.
	written map[types.NamespacedName]string
	// writable holds the namespaces that took a Secret since writableSince.
	writable      map[string]bool
	writableSince time.Time
}

func newVault(c *kube.Cluster) *vault {
	return &vault{
		Cluster: c, spares: map[types.NamespacedName][]keptReply{}, largeSpares: map[string]int{}, written: map[types.NamespacedName]string{},
	}
}

// maxLargeSpares bounds the large replies that one namespace has in memory.
const maxLargeSpares = 2 << 20

// setSpares replaces a binding's spares, with mu held. Large ones are dropped if their namespace has
// too many, unless unsaved says that they may be the only copy.
func (v *vault) setSpares(name types.NamespacedName, spares []keptReply, unsaved bool) {
	largeSize := func(replies []keptReply) int {
		if size := memlimit.SizeOf(replies); size > memlimit.Large {
			return size
		}
		return 0
	}
	total := v.largeSpares[name.Namespace] - largeSize(v.spares[name])
	delete(v.spares, name)
	if size := largeSize(spares); len(spares) > 0 && (unsaved || size == 0 || total+size <= maxLargeSpares) {
		v.spares[name], total = spares, total+size
	}
	if v.largeSpares[name.Namespace] = total; total == 0 {
		delete(v.largeSpares, name.Namespace)
	}
}

// open returns a binding's replies, and first puts back any that the record needs and the Secret lacks.
func (v *vault) open(ctx context.Context, owner child.Owner, rec record.Record) (*replies, error) {
	name := client.ObjectKeyFromObject(owner.Binding)
	var needed []string
	for i := range rec.Resources {
		if r := &rec.Resources[i]; r.Live() && (r.Role == record.Current || r.Role == record.Candidate && r.Operation == nil) {
			needed = append(needed, rec.ID(r))
		}
	}
	unneeded := func(kept keptReply) bool { return !slices.Contains(needed, kept.ID) }
	v.mu.Lock()
	written, behind := v.written[name]
	spares := slices.DeleteFunc(slices.Clone(v.spares[name]), unneeded)
	v.mu.Unlock()

	r, err := v.read(ctx, v.Client, owner)
	if err != nil {
		return nil, err
	}
	cached := r.version()
	lacks := func(id string) bool { _, ok := r.get(id); return !ok }
	differs := func(spare keptReply) bool {
		reply, ok := r.get(spare.ID)
		return !ok || seal(v.FingerprintKey, spare.ID, reply) != seal(v.FingerprintKey, spare.ID, spare.Reply)
	}
	adopting := !rec.Live() && owner.Binding.Spec.ExternalID != "" && lacks(owner.Binding.Spec.ExternalID)
	// Credentials count as lost only on the API server's word.
	if behind && written != cached || adopting || slices.ContainsFunc(needed, lacks) || slices.ContainsFunc(spares, differs) {
		if r, err = v.read(ctx, v.APIReader, owner); err != nil {
			return nil, err
		}
	}
	changed := false
	for _, spare := range spares {
		if differs(spare) {
			r.Replies, changed = withReply(r.Replies, spare), true
		}
	}
	v.mu.Lock()
	if r.version() == cached {
		delete(v.written, name)
	}
	v.setSpares(name, slices.DeleteFunc(slices.Clone(r.Replies), unneeded), changed)
	v.mu.Unlock()

	if owner.Binding.DeletionTimestamp != nil {
		return r, nil
	}
	if r.retained() && rec.Live() {
		r.Retained, changed = nil, true
	}
	if changed || r.stored != nil && !ownership.Marked(owner.Binding, r.stored) {
		err = v.write(ctx, r)
	}
	return r, err
}

func (r *replies) version() string {
	if r.stored == nil {
		return ""
	}
	return r.stored.ResourceVersion
}

func (v *vault) read(ctx context.Context, from client.Reader, owner child.Owner) (*replies, error) {
	secret := &corev1.Secret{}
	name := types.NamespacedName{Namespace: owner.Binding.Namespace, Name: vaultName(owner.Binding.Name)}
	switch err := from.Get(ctx, name, secret); {
	case apierrors.IsNotFound(err), err == nil && secret.Type != replysecret.Type:
		return &replies{owner: owner}, nil
	case err != nil:
		return nil, fmt.Errorf("reading Secret %q: %w", name.Name, err)
	}
	r, err := decodeReplies(v.FingerprintKey, secret)
	if err == nil && memlimit.SizeOf(r.Replies) > memlimit.Large {
		if err := limits.Reserve(ctx); err != nil {
			return nil, err
		}
	}
	r.owner, r.stored = owner, secret
	return &r, err
}

func (r *replies) secret() (*corev1.Secret, error) {
	secret := r.stored.DeepCopy()
	if secret == nil {
		b := r.owner.Binding
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: vaultName(b.Name)}, Type: replysecret.Type}
	}
	ownership.Mark(r.owner.Binding, secret)
	var err error
	secret.Data, err = replysecret.Content{Replies: r.Replies, Retained: r.Retained}.Encode()
	return secret, err
}

func (v *vault) write(ctx context.Context, r *replies) error {
	secret, err := r.secret()
	if err == nil {
		err = child.WriteSecret(ctx, v.Client, r.stored, secret)
	}
	if err != nil {
		return fmt.Errorf("keeping the credentials in Secret %q: %w", secret.Name, err)
	}
	r.stored = secret
	v.mu.Lock()
	defer v.mu.Unlock()
	v.written[client.ObjectKeyFromObject(r.owner.Binding)] = secret.ResourceVersion
	return nil
}

// keep stores a reply. If that fails, the next reconcile stores it from memory.
func (v *vault) keep(ctx context.Context, r *replies, rec record.Record, id string, reply osb.Binding) error {
	kept := keptReply{ID: id, Reply: reply, Seal: seal(v.FingerprintKey, id, reply)}
	kept.Origin = origin(v.FingerprintKey, rec, kept.Seal)
	if slices.ContainsFunc(r.Replies, func(old keptReply) bool { return old.ID == id && old.Seal == kept.Seal && old.Origin == kept.Origin }) {
		return nil
	}
	name := client.ObjectKeyFromObject(r.owner.Binding)
	v.mu.Lock()
	v.setSpares(name, withReply(v.spares[name], kept), true)
	v.mu.Unlock()
	next := *r
	next.put(rec, kept)
	if err := v.write(ctx, &next); err != nil {
		return err
	}
	*r = next
	v.mu.Lock()
	defer v.mu.Unlock()
	v.setSpares(name, v.spares[name], false)
	return nil
}

// checkWritable finds a quota, a policy or a missing right before any credentials depend on it.
func (v *vault) checkWritable(ctx context.Context, r *replies) error {
	namespace := r.owner.Binding.Namespace
	v.mu.Lock()
	if time.Since(v.writableSince) > writableFor {
		v.writable, v.writableSince = map[string]bool{}, time.Now()
	}
	known := v.writable[namespace]
	v.mu.Unlock()
	if known || r.stored != nil {
		return nil
	}
	secret, err := r.secret()
	if err == nil {
		err = v.Client.Create(ctx, secret, client.DryRunAll)
	}
	if err != nil {
		return fmt.Errorf("not binding, since the credentials could not be kept in Secret %q: %w", secret.Name, err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.writable[namespace] = true
	return nil
}

// markRetained notes the ids that a deleted binding leaves at the broker.
func (v *vault) markRetained(ctx context.Context, owner child.Owner, ids []string) error {
	defer v.forget(client.ObjectKeyFromObject(owner.Binding))
	r, err := v.read(ctx, v.APIReader, owner)
	if err != nil || r.stored == nil || slices.Equal(r.Retained, ids) {
		return err
	}
	r.Retained = ids
	return client.IgnoreNotFound(v.write(ctx, r))
}

// discard deletes a binding's private Secret.
func (v *vault) discard(ctx context.Context, owner child.Owner) error {
	defer v.forget(client.ObjectKeyFromObject(owner.Binding))
	secret := &corev1.Secret{}
	err := v.APIReader.Get(ctx, types.NamespacedName{Namespace: owner.Binding.Namespace, Name: vaultName(owner.Binding.Name)}, secret)
	if err == nil && secret.Type == replysecret.Type {
		err = v.Client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID})
	}
	return client.IgnoreNotFound(err)
}

func (v *vault) forget(name types.NamespacedName) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.setSpares(name, nil, false)
	delete(v.written, name)
}
