// Package memlimit holds the memory limits that several packages use. docs/limits.md lists them.
package memlimit

import (
	"context"
	"sync"
)

const (
	// Large is the size above which an object is not cached whole, and an input needs a slot of the memory budget.
	Large = 32 << 10
	// PrivateCatalog bounds the catalog of a tenant's own broker.
	PrivateCatalog = 1 << 20
	// PrivateReply bounds its other replies.
	PrivateReply = 128 << 10
)

var decoding sync.Mutex

// LockDecoding takes the process-wide lock for decoding a tenant's input, and returns the function that releases it.
// Decoded JSON, YAML, templates and schemas can take 200 times the memory of their text, so only one is decoded at a
// time. The caller must do no I/O while it holds the lock, and must not take it again.
func LockDecoding() (done func()) {
	decoding.Lock()
	return decoding.Unlock
}

// LockDecodingIfLarge is [LockDecoding] for work whose cost is proportional to size. A short text takes no lock.
func LockDecodingIfLarge(size int) (done func()) {
	if size <= 2<<10 {
		return func() {}
	}
	return LockDecoding()
}

type replyKey struct{}

// WithReplyLimit returns a context in which the OSB client reads no reply of more than that many bytes.
func WithReplyLimit(ctx context.Context, bytes int) context.Context {
	return context.WithValue(ctx, replyKey{}, bytes)
}

// ReplyLimit returns the context's limit on a reply, if it has one.
func ReplyLimit(ctx context.Context) (bytes int, ok bool) {
	bytes, ok = ctx.Value(replyKey{}).(int)
	return bytes, ok
}
