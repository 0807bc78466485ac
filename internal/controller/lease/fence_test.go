package lease

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// clock is moved only by the test.
type clock struct{ instant }

func (c *clock) now() instant { return c.instant }

func (c *clock) advance(wall, monotonic time.Duration) {
	c.wall, c.monotonic = c.wall.Add(wall), c.monotonic+monotonic
}

func openFence(t *testing.T) (*Fence, *clock) {
	c := &clock{instant{wall: time.Unix(1e9, 0)}}
	f := newFence(c.now)
	f.open(c.now())
	t.Cleanup(func() { f.close() })
	return f, c
}

func TestANewFenceIsClosed(t *testing.T) {
	f := NewFence()
	if _, _, err := f.Begin(t.Context()); !errors.Is(err, ErrNotHeld) || f.extend(f.now()) {
		t.Errorf("a fence that was never opened admitted a call or a renewal: %v", err)
	}
}

func TestEitherClockClosesTheFence(t *testing.T) {
	for name, test := range map[string]struct {
		wall, monotonic time.Duration
		want            error
	}{
		"just in time":            {validFor - 1, validFor - 1, nil},
		"a frozen process":        {validFor, validFor, ErrNotHeld},
		"a suspended machine":     {validFor, 0, ErrNotHeld},
		"a wall clock set back":   {-time.Hour, validFor, ErrNotHeld},
		"set back, still in time": {-time.Hour, time.Second, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f, c := openFence(t)
			running, end, err := f.Begin(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			defer end()
			c.advance(test.wall, test.monotonic)
			if _, _, err := f.Begin(t.Context()); !errors.Is(err, test.want) {
				t.Errorf("a new call got %v, want %v", err, test.want)
			}
			if cause := context.Cause(running); !errors.Is(cause, test.want) {
				t.Errorf("the call in flight was cancelled with %v, want %v", cause, test.want)
			}
		})
	}
}

func TestARenewalCountsFromBeforeItWasSent(t *testing.T) {
	f, c := openFence(t)
	c.advance(time.Second, time.Second)
	sent := c.now()
	c.advance(validFor/2, validFor/2)
	if !f.extend(sent) {
		t.Fatal("a renewal that came in time was refused")
	}
	if c.advance(validFor/2-1, validFor/2-1); f.Check() != nil {
		t.Error("the renewal did not extend the fence")
	}
	if c.advance(1, 1); f.Check() == nil {
		t.Error("the wait for the reply extended the fence")
	}
}

func TestARenewalAloneDoesNotReopenTheFence(t *testing.T) {
	f, c := openFence(t)
	old := c.now()
	c.advance(validFor, validFor)
	if f.extend(c.now()) || f.Check() == nil {
		t.Error("the fence opened with no check that the work is still this controller's")
	}
	if f.open(old); f.Check() == nil {
		t.Error("the fence opened on a renewal that had already run out")
	}
	if f.open(c.now()); f.Check() != nil {
		t.Error("the fence did not open again")
	}
}

func TestACallIsCancelledBeforeOthersSeeTheLeaseLapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := NewFence(), time.Now()
		f.open(f.now())
		ctx, end, err := f.Begin(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		<-ctx.Done()
		if took := time.Since(start); took != validFor || took >= Duration {
			t.Errorf("the call was cancelled after %s", took)
		}
		if n := f.close(); n != 1 {
			t.Errorf("%d calls are in flight, want the one that has not returned", n)
		}
		if end(); f.close() != 0 {
			t.Error("a call that has ended is still in flight")
		}
	})
}

func TestAClosedFenceLetsOnlyReadsThrough(t *testing.T) {
	arrived := make(chan string, 16)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { arrived <- r.Method }))
	defer server.Close()
	f, c := openFence(t)
	client := &http.Client{Transport: f.Writes(server.Client().Transport)}
	all := []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	for _, want := range [][]string{all, {http.MethodGet}} {
		var got []string
		for _, method := range all {
			request, err := http.NewRequestWithContext(t.Context(), method, server.URL, nil)
			if err != nil {
				t.Fatal(err)
			}
			if response, err := client.Do(request); err == nil {
				_ = response.Body.Close()
			} else if !errors.Is(err, ErrNotHeld) {
				t.Fatal(err)
			}
		}
		for len(arrived) > 0 {
			got = append(got, <-arrived)
		}
		if !slices.Equal(got, want) {
			t.Errorf("the server got %v, want %v", got, want)
		}
		c.advance(validFor, validFor)
	}
}
