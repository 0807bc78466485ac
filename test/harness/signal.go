package harness

import (
	"testing"
	"time"
)

// WaitStopped waits for a controller that the test has signalled itself, and fails the test unless it exits cleanly.
func (c *Controller) WaitStopped(t testing.TB) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.run
	select {
	case <-r.ended:
	case <-time.After(Timeout):
		t.Fatalf("waited %s for the controller to stop", Timeout)
	}
	if c.run = nil; r.err != nil {
		t.Fatalf("the controller did not stop cleanly (%v):\n%s", r.err, tail(c.Log.Lines()))
	}
}
