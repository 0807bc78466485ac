// Package timing lets a test shorten the waits that Chandler chooses itself: back-off, and the least
// time between rotations. The times that a user or a broker names are never changed.
package timing

import (
	"context"
	"time"
)

// Speedup is the factor by which waits are shortened. Zero and one both mean real time.
type Speedup int

// Shorten returns the time to wait in place of d.
func (s Speedup) Shorten(d time.Duration) time.Duration { return d / time.Duration(max(s, 1)) }

type contextKey struct{}

// NewContext returns a context that applies s to any controller that is started with it.
func NewContext(ctx context.Context, s Speedup) context.Context {
	return context.WithValue(ctx, contextKey{}, s)
}

// FromContext returns the context's speedup, or real time.
func FromContext(ctx context.Context) Speedup {
	s, _ := ctx.Value(contextKey{}).(Speedup)
	return s
}
