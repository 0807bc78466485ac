// Package limits holds the bounds on memory that several packages share. docs/limits.md states them.
package memlimit

import (
	"context"
	"sync"
)

const (
	// Large is the size from which an object is not cached whole, and an input needs a slot of the
	// controller's memory budget.
	Large = 32 << 10
	// PrivateCatalog bounds the catalog of a tenant's own broker.
	PrivateCatalog = 1 << 20
	// PrivateReply bounds its other replies.
	PrivateReply = 128 << 10
)

var decoding sync.Mutex

// Decoding waits until no other goroutine is decoding a tenant's input, and returns the function
// that ends the caller's turn. Decoded JSON, YAML, templates and schemas can take two hundred times
// the room of their text, so the process affords only one at a time. The caller must do no I/O
// during its turn, and must not call Decoding again.
func Decoding() (done func()) {
	decoding.Lock()
	return decoding.Unlock
}

// DecodingText is [Decoding] for work whose cost follows from the size of a text. A short one does not wait.
func DecodingText(size int) (done func()) {
	if size <= 2<<10 {
		return func() {}
	}
	return Decoding()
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
