package binding

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	vaultType corev1.SecretType = "chandler.dev/replies"
	vaultKey                    = "replies.json"
	// writableFor is how long a namespace that took a Secret is assumed to take another.
	writableFor = 5 * time.Second
)

func vaultName(binding string) string { return child.Suffixed(binding, "reply", 253) }

// vault keeps the broker's replies in a private Secret beside each binding. Users' Secrets are
// rendered from that copy, so repairing one needs no broker.
type vault struct {
	*cluster.Cluster

	mu sync.Mutex
	// spares holds replies that may be missing from their Secret: the write failed, or someone
	// deleted or edited it.
	spares map[types.NamespacedName][]keptReply
	// written holds the version of each Secret that was written and is not yet in the cache.
	written map[types.NamespacedName]string
	// writable holds the namespaces that took a Secret since writableSince.
	writable      map[string]bool
	writableSince time.Time
}

func newVault(c *cluster.Cluster) *vault {
	return &vault{Cluster: c, spares: map[types.NamespacedName][]keptReply{}, written: map[types.NamespacedName]string{}}
}

// open returns a binding's replies, and first puts back any that the record needs and the Secret lacks.
func (v *vault) open(ctx context.Context, owner child.Owner, record lifecycle.Record) (*replies, error) {
	name := client.ObjectKeyFromObject(owner.Binding)
	var needed []string
	for i := range record.Resources {
		if r := &record.Resources[i]; r.Live() && r.Operation == nil && (r.Role == lifecycle.Current || r.Role == lifecycle.Candidate) {
			needed = append(needed, record.ID(r))
		}
	}
	r, err := v.read(ctx, v.Client, owner)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	written, behind := v.written[name]
	v.mu.Unlock()
	cached := r.version()
	// Credentials count as lost only on the API server's word.
	if behind && written != cached || slices.ContainsFunc(needed, func(id string) bool { _, ok := r.get(id); return !ok }) {
		if r, err = v.read(ctx, v.Live, owner); err != nil {
			return nil, err
		}
	}
	v.mu.Lock()
	if r.version() == cached {
		delete(v.written, name)
	}
	spares := v.spares[name]
	v.mu.Unlock()

	changed := false
	for _, spare := range spares {
		if _, ok := r.get(spare.ID); !ok && slices.Contains(needed, spare.ID) {
			r.Replies, changed = append(r.Replies, spare), true
		}
	}
	if owner.Binding.DeletionTimestamp == nil {
		if r.retained() && record.Live() {
			r.Retained, changed = nil, true
		}
		if changed || r.stored != nil && !owner.Marked(r.stored) {
			if err := v.write(ctx, r); err != nil {
				return nil, err
			}
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.spares[name]) == len(spares) {
		delete(v.spares, name)
	}
	return r, nil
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
	case apierrors.IsNotFound(err), err == nil && secret.Type != vaultType:
		return &replies{owner: owner}, nil
	case err != nil:
		return nil, fmt.Errorf("reading Secret %q: %w", name.Name, err)
	}
	r, err := decodeReplies(v.Key, secret)
	r.owner, r.stored = owner, secret
	return &r, err
}

func (r *replies) secret() (*corev1.Secret, error) {
	secret := r.stored.DeepCopy()
	if secret == nil {
		b := r.owner.Binding
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: vaultName(b.Name)}, Type: vaultType}
	}
	r.owner.Mark(secret)
	encoded, err := r.encode()
	if len(encoded) > corev1.MaxSecretSize && len(r.Replies) > 1 {
		r.Replies = r.Replies[len(r.Replies)-1:]
		encoded, err = r.encode()
	}
	secret.Data = map[string][]byte{vaultKey: encoded}
	return secret, err
}

func (v *vault) write(ctx context.Context, r *replies) error {
	secret, err := r.secret()
	switch {
	case err != nil:
	case r.stored == nil:
		err = v.Client.Create(ctx, secret)
	default:
		err = v.Client.Update(ctx, secret)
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
func (v *vault) keep(ctx context.Context, r *replies, record lifecycle.Record, id string, reply osb.Binding) error {
	kept := keptReply{ID: id, Reply: reply, Seal: seal(v.Key, id, reply)}
	if slices.ContainsFunc(r.Replies, func(old keptReply) bool { return old.ID == id && old.Seal == kept.Seal }) {
		return nil
	}
	next := *r
	next.put(record, kept)
	if err := v.write(ctx, &next); err != nil {
		v.spare(client.ObjectKeyFromObject(r.owner.Binding), kept)
		return err
	}
	*r = next
	return nil
}

func (v *vault) spare(binding types.NamespacedName, kept ...keptReply) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.spares[binding] = append(v.spares[binding], kept...)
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
	defer v.forget(owner)
	r, err := v.read(ctx, v.Live, owner)
	if err != nil || r.stored == nil || slices.Equal(r.Retained, ids) {
		return err
	}
	r.Retained = ids
	return client.IgnoreNotFound(v.write(ctx, r))
}

// discard deletes a binding's private Secret.
func (v *vault) discard(ctx context.Context, owner child.Owner) error {
	defer v.forget(owner)
	secret := &corev1.Secret{}
	err := v.Live.Get(ctx, types.NamespacedName{Namespace: owner.Binding.Namespace, Name: vaultName(owner.Binding.Name)}, secret)
	if err == nil && secret.Type == vaultType {
		err = v.Client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID})
	}
	return client.IgnoreNotFound(err)
}

func (v *vault) forget(owner child.Owner) {
	v.mu.Lock()
	defer v.mu.Unlock()
	name := client.ObjectKeyFromObject(owner.Binding)
	delete(v.spares, name)
	delete(v.written, name)
}

// handler wakes the owner of a changed Secret. It saves what a private one held before the
// change, since the broker may never say it again.
func (v *vault) handler() handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	changed := func(ctx context.Context, before *corev1.Secret, lost bool, q queue) {
		name, ok := child.OwnerOf(before)
		if !ok {
			return
		}
		var binding v1.ServiceBinding
		if lost && before.Type == vaultType && before.Name == vaultName(name.Name) &&
			v.Client.Get(ctx, name, &binding, client.UnsafeDisableDeepCopy) == nil && binding.DeletionTimestamp == nil {
			if r, err := decodeReplies(v.Key, before); err == nil {
				v.spare(name, r.Replies...)
			}
		}
		q.Add(reconcile.Request{NamespacedName: name})
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) {
			changed(ctx, e.Object.(*corev1.Secret), false, q)
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			before, after := e.ObjectOld.(*corev1.Secret), e.ObjectNew.(*corev1.Secret)
			changed(ctx, before, !bytes.Equal(before.Data[vaultKey], after.Data[vaultKey]), q)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) {
			changed(ctx, e.Object.(*corev1.Secret), true, q)
		},
	}
}
