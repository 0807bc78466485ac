// Package lease keeps a controller from changing anything unless it holds an unexpired Lease.
//
// A [Lock] acquires and renews the Lease for client-go's leader election. Each renewal keeps a [Fence] open for a little
// longer, and every call to a broker and every write to the API server checks that fence. An [Observer] reports whether
// another controller's Lease has ended.
package lease

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

const (
	// Duration is how long others must see a Lease unchanged before they consider its holder dead.
	Duration = 14 * time.Second
	// validFor is how long the holder may work after a renewal. The rest of Duration lets its last requests arrive.
	validFor = 10 * time.Second
)

// ErrNotHeld means that a call or a write was refused or cancelled because the lease has expired.
var ErrNotHeld = errors.New("the controller holds no live lease")

// An instant is a reading of both clocks. The monotonic one stands still while a machine is
// suspended, and the wall clock can be set back, so neither is enough alone.
type instant struct {
	wall      time.Time
	monotonic time.Duration
}

func (i instant) since(earlier instant) time.Duration {
	return max(i.wall.Sub(earlier.wall), i.monotonic-earlier.monotonic)
}

// A Fence is open while the lease is certain to be this process's. It is safe for concurrent use.
type Fence struct {
	now func() instant

	mu sync.Mutex
	// renewed is when the last successful renewal was about to be sent.
	renewed instant
	// timer closes the fence on time even if nothing checks it. It is nil while the fence is closed.
	timer *time.Timer
	calls map[context.Context]context.CancelCauseFunc
}

// NewFence returns a closed fence.
func NewFence() *Fence {
	start := time.Now()
	return newFence(func() instant { return instant{wall: time.Now().Round(0), monotonic: time.Since(start)} })
}

func newFence(now func() instant) *Fence {
	return &Fence{now: now, calls: map[context.Context]context.CancelCauseFunc{}}
}

// Check returns [ErrNotHeld] unless the fence is open at this moment.
func (f *Fence) Check() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isOpenLocked() {
		return ErrNotHeld
	}
	return nil
}

// Begin admits a call, or returns [ErrNotHeld]. The call's context is cancelled with that cause
// when the fence closes. The call counts as in flight until end is called.
func (f *Fence) Begin(parent context.Context) (ctx context.Context, end func(), err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isOpenLocked() {
		return nil, nil, ErrNotHeld
	}
	ctx, cancel := context.WithCancelCause(parent)
	f.calls[ctx] = cancel
	return ctx, func() {
		cancel(nil)
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.calls, ctx)
	}, nil
}

// open opens the fence for a renewal that was sent at the given time, unless that is already too long ago.
func (f *Fence) open(sent instant) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.armLocked(sent)
}

// extend keeps an open fence open. It reports false if the fence has closed, since another
// controller may then have taken over some of the work.
func (f *Fence) extend(sent instant) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isOpenLocked() {
		return false
	}
	f.armLocked(sent)
	return true
}

// close closes the fence, and returns the number of calls that have not yet ended.
func (f *Fence) close() (inFlight int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closeLocked()
	return len(f.calls)
}

func (f *Fence) armLocked(sent instant) {
	if f.timer != nil {
		f.timer.Stop()
	}
	f.renewed = sent
	f.timer = time.AfterFunc(validFor-f.now().since(sent), func() { _ = f.Check() })
}

func (f *Fence) isOpenLocked() bool {
	if f.timer != nil && f.now().since(f.renewed) >= validFor {
		f.closeLocked()
	}
	return f.timer != nil
}

func (f *Fence) closeLocked() {
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
	for _, cancel := range f.calls {
		cancel(ErrNotHeld)
	}
}

// Writes wraps a transport to the API server, so that it only reads while the fence is closed.
func (f *Fence) Writes(next http.RoundTripper) http.RoundTripper { return fencedWrites{f, next} }

type fencedWrites struct {
	fence *Fence
	next  http.RoundTripper
}

func (w fencedWrites) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		if err := w.fence.Check(); err != nil {
			if request.Body != nil {
				_ = request.Body.Close() // A RoundTripper must close the body, and the fence's error matters more.
			}
			return nil, err
		}
	}
	return w.next.RoundTrip(request)
}

func (w fencedWrites) WrappedRoundTripper() http.RoundTripper { return w.next }
