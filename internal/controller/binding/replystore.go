package binding

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	// writableFor is how long a namespace that accepted one Secret is assumed to accept another.
	writableFor = 5 * time.Second
	// maxLargeCopies limits the bytes of large replies that are kept in memory for one namespace.
	maxLargeCopies = 2 << 20
)

// A replyStore keeps the broker's replies in a Secret beside each binding. The user's Secret is rendered
// from that one, so it can be repaired without calling the broker.
//
// It also keeps a copy in memory, because a broker may reveal credentials only once, while a write can fail and
// a user can edit or delete the Secret. If a crash loses the only copy, the engine fetches or rotates the credentials.
type replyStore struct {
	cluster *kube.Cluster

	mu sync.Mutex
	// copies holds the replies in use, by binding, and largeBytes the size of the large ones, by namespace.
	copies     map[types.NamespacedName][]replysecret.Reply
	largeBytes map[string]int
	// written holds the resource version of each Secret that was written and is not yet in the cache.
	written map[types.NamespacedName]string
	// writable holds the namespaces that have accepted a Secret since writableSince.
	writable      map[string]bool
	writableSince time.Time
}

func newReplyStore(c *kube.Cluster) *replyStore {
	return &replyStore{
		cluster: c, copies: map[types.NamespacedName][]replysecret.Reply{}, largeBytes: map[string]int{}, written: map[types.NamespacedName]string{},
	}
}

// setCopies replaces a binding's copies, and needs mu. It drops large ones if their namespace has too many,
// unless they are unsaved.
func (s *replyStore) setCopies(name types.NamespacedName, copies []replysecret.Reply, unsaved bool) {
	largeSize := func(replies []replysecret.Reply) int {
		if size := memlimit.SizeOf(replies); size > memlimit.Large {
			return size
		}
		return 0
	}
	total := s.largeBytes[name.Namespace] - largeSize(s.copies[name])
	delete(s.copies, name)
	if size := largeSize(copies); len(copies) > 0 && (unsaved || size == 0 || total+size <= maxLargeCopies) {
		s.copies[name], total = copies, total+size
	}
	if s.largeBytes[name.Namespace] = total; total == 0 {
		delete(s.largeBytes, name.Namespace)
	}
}

// load returns a binding's replies. If the Secret lacks one that the record needs, it is first restored from memory.
func (s *replyStore) load(ctx context.Context, b *v1.ServiceBinding, rec record.Record) (*replies, error) {
	name, key := client.ObjectKeyFromObject(b), s.cluster.FingerprintKey
	var needed []string
	for i := range rec.Resources {
		if r := &rec.Resources[i]; r.Live() && (r.Role == record.Current || r.Role == record.Candidate && r.Operation == nil) {
			needed = append(needed, rec.ID(r))
		}
	}
	unneeded := func(stored replysecret.Reply) bool { return !slices.Contains(needed, stored.ID) }
	s.mu.Lock()
	written, wrote := s.written[name]
	copies := slices.DeleteFunc(slices.Clone(s.copies[name]), unneeded)
	s.mu.Unlock()

	r, err := s.read(ctx, s.cluster.Client, b)
	if err != nil {
		return nil, err
	}
	cached := r.resourceVersion()
	lacks := func(id string) bool { return r.find(id).ID != id }
	differs := func(inMemory replysecret.Reply) bool {
		reply, ok := r.get(inMemory.ID)
		return !ok || seal(key, inMemory.ID, reply) != seal(key, inMemory.ID, inMemory.Reply)
	}
	adopting := !rec.Live() && b.Spec.ExternalID != "" && lacks(b.Spec.ExternalID)
	// Ask the API server before concluding that credentials are lost.
	if wrote && written != cached || adopting || slices.ContainsFunc(needed, lacks) || slices.ContainsFunc(copies, differs) {
		if r, err = s.read(ctx, s.cluster.APIReader, b); err != nil {
			return nil, err
		}
	}
	changed := false
	for _, inMemory := range copies {
		if differs(inMemory) {
			r.Replies, changed = withReply(r.Replies, inMemory), true
		}
	}
	s.mu.Lock()
	if r.resourceVersion() == cached {
		delete(s.written, name)
	}
	s.setCopies(name, slices.DeleteFunc(slices.Clone(r.Replies), unneeded), changed)
	s.mu.Unlock()

	if b.DeletionTimestamp != nil {
		return r, nil
	}
	if len(r.Retained) > 0 && rec.Live() {
		r.Retained, changed = nil, true
	}
	if changed || r.secret != nil && !ownership.Marked(b, r.secret) {
		err = s.write(ctx, r)
	}
	return r, err
}

func (s *replyStore) read(ctx context.Context, from client.Reader, b *v1.ServiceBinding) (*replies, error) {
	secret := &corev1.Secret{}
	name := types.NamespacedName{Namespace: b.Namespace, Name: replysecret.Name(b.Name)}
	switch err := from.Get(ctx, name, secret); {
	case apierrors.IsNotFound(err), err == nil && secret.Type != replysecret.Type:
		return &replies{binding: b}, nil
	case err != nil:
		return nil, fmt.Errorf("reading Secret %q: %w", name.Name, err)
	}
	r, err := decodeReplies(s.cluster.FingerprintKey, secret)
	if err == nil {
		err = limits.ReserveIfLarge(ctx, memlimit.SizeOf(r.Replies))
	}
	r.binding, r.secret = b, secret
	return &r, err
}

func (s *replyStore) write(ctx context.Context, r *replies) error {
	secret, err := r.toSecret()
	if err == nil {
		err = child.WriteSecret(ctx, s.cluster.Client, r.secret, secret)
	}
	if err != nil {
		return fmt.Errorf("keeping the credentials in Secret %q: %w", secret.Name, err)
	}
	r.secret = secret
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written[client.ObjectKeyFromObject(r.binding)] = secret.ResourceVersion
	return nil
}

// add stores a reply. If the write fails, the next reconcile stores it from memory.
func (s *replyStore) add(ctx context.Context, r *replies, rec record.Record, id string, reply osb.Binding) error {
	entry := replysecret.Reply{ID: id, Reply: reply, Seal: seal(s.cluster.FingerprintKey, id, reply)}
	entry.Origin = origin(s.cluster.FingerprintKey, rec, entry.Seal)
	if current := rec.Find(record.Current); current != nil {
		entry.Borrowed = r.find(rec.ID(current)).Borrowed
	}
	if old := r.find(id); old.Seal == entry.Seal && old.Origin == entry.Origin {
		return nil
	}
	name := client.ObjectKeyFromObject(r.binding)
	s.mu.Lock()
	s.setCopies(name, withReply(s.copies[name], entry), true)
	s.mu.Unlock()
	next := *r
	next.put(rec, entry)
	if err := s.write(ctx, &next); err != nil {
		return err
	}
	*r = next
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setCopies(name, s.copies[name], false)
	return nil
}

// checkWritable creates the Secret as a dry run, to find a quota, a policy or a missing permission before the bind.
func (s *replyStore) checkWritable(ctx context.Context, r *replies) error {
	s.mu.Lock()
	if time.Since(s.writableSince) > writableFor {
		s.writable, s.writableSince = map[string]bool{}, time.Now()
	}
	known := s.writable[r.binding.Namespace]
	s.mu.Unlock()
	if known || r.secret != nil {
		return nil
	}
	secret, err := r.toSecret()
	if err == nil {
		err = s.cluster.Client.Create(ctx, secret, client.DryRunAll)
	}
	if err != nil {
		return fmt.Errorf("not binding, since the credentials could not be kept in Secret %q: %w", secret.Name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writable[r.binding.Namespace] = true
	return nil
}

// markRetained writes to the Secret the ids that a deleted binding leaves at the broker.
func (s *replyStore) markRetained(ctx context.Context, b *v1.ServiceBinding, ids []string) error {
	defer s.forget(client.ObjectKeyFromObject(b))
	r, err := s.read(ctx, s.cluster.APIReader, b)
	if err != nil || r.secret == nil || slices.Equal(r.Retained, ids) {
		return err
	}
	r.Retained = ids
	return client.IgnoreNotFound(s.write(ctx, r))
}

// delete deletes a binding's reply Secret.
func (s *replyStore) delete(ctx context.Context, b *v1.ServiceBinding) error {
	defer s.forget(client.ObjectKeyFromObject(b))
	secret := &corev1.Secret{}
	err := s.cluster.APIReader.Get(ctx, types.NamespacedName{Namespace: b.Namespace, Name: replysecret.Name(b.Name)}, secret)
	if err == nil && secret.Type == replysecret.Type {
		err = s.cluster.Client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID})
	}
	return client.IgnoreNotFound(err)
}

func (s *replyStore) forget(name types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setCopies(name, nil, false)
	delete(s.written, name)
}
