package check

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/osb"
)

// maxFailures is how many bad answers in a row end a wait or a deletion.
const maxFailures = 4

// presence is what is known of a resource at the broker.
type presence int

const (
	// absent means that every create was refused, or that a deletion is confirmed.
	absent presence = iota
	// present means that the broker has handled a create, so the resource may exist.
	present
	// unanswered means that a create got no answer, so it may still take effect after a deletion.
	unanswered
	// leftover means that the check gave up deleting the resource.
	leftover
)

// resource is an instance or a binding whose id the check generated.
type resource struct {
	osb.Ref
	presence presence
	// other has the ids to delete with if the broker refuses those in Ref. The broker may have moved the instance to or
	// from that plan, or have made the resource with ids that it should have refused.
	other osb.Ref
	// limit is how long one of its operations may take.
	limit time.Duration
	// running is the reply that began an operation whose end was not seen.
	running *reply
}

func (res *resource) noun() string {
	if res.BindingID != "" {
		return "binding"
	}
	return "instance"
}

func (res *resource) String() string {
	if res.BindingID != "" {
		return "binding " + res.BindingID
	}
	return "instance " + res.InstanceID
}

// put sends a create, and records whether the resource may now exist. An interruption keeps the call from starting but
// does not cancel it, because only the answer shows what there is to delete.
func (c *checker) put(ctx context.Context, name string, res *resource, do func(context.Context) (osb.Result, error)) reply {
	if err := ctx.Err(); err != nil {
		return reply{call: name, err: err}
	}
	if !slices.Contains(c.created, res) {
		c.created = append(c.created, res)
		c.opts.Progress("%s: sending %s", res, name)
	}
	r := c.call(name, res.Ref, func() (osb.Result, error) { return do(context.WithoutCancel(ctx)) })
	switch {
	case r.refused(), r.is(osb.Unreachable), r.is(osb.Refused):
	case r.is(osb.Unknown):
		res.presence = unanswered
	default:
		res.presence = max(res.presence, present)
	}
	if r.Outcome == osb.Accepted {
		res.running = &r
	}
	return r
}

// follow completes a change. If the broker answered 202, it repeats the request once, and polls until the operation ends.
func (c *checker) follow(ctx context.Context, res *resource, first reply, deleting bool, again func(name string) reply) error {
	if first.Outcome != osb.Accepted {
		return nil
	}
	res.running = &first
	repeat := again("a repeat of " + first.call + " in progress")
	if repeat.Outcome == osb.Accepted && repeat.Operation == first.Operation || repeat.is(osb.Busy) {
		c.expect(asyncRepeat, true, "")
		return c.await(ctx, res, first, deleting)
	}
	// Any other answer is right if the work ended just before the repeat.
	state, r := c.poll(ctx, "a poll of "+first.call, res.Ref, first.Operation)
	if state != osb.StateSucceeded && state != osb.StateFailed && !r.is(osb.Gone) {
		if repeat.Outcome == osb.Accepted {
			repeat.detail = "it names another operation"
		}
		c.expect(asyncRepeat.asWarningIf(repeat.is(osb.Conflict)), false, "%s", repeat)
	}
	if repeat.Outcome == osb.Accepted {
		first.Result = repeat.Result
	}
	return c.await(ctx, res, first, deleting)
}

// await polls until the operation that a reply began has ended.
func (c *checker) await(ctx context.Context, res *resource, began reply, deleting bool) error {
	if ctx.Err() == nil {
		c.opts.Progress("%s: waiting up to %s for %s", res, res.limit, began.call)
	}
	retry, retryAfter := newBackoff(res.limit), began.RetryAfter
	for failures := 0; retry.pause(ctx, retryAfter); {
		state, r := c.poll(ctx, "a poll of "+began.call, res.Ref, began.Operation)
		retryAfter = r.RetryAfter
		switch gone := deleting && r.is(osb.Gone); {
		case r.is(osb.Busy):
		case deleting && r.is(osb.NotFound):
			// The standard allows it, but only a 410 to another DELETE proves the deletion.
			c.expect(pollReply.asWarning(), false, "%s", r)
			return errors.New(r.String())
		case !c.expect(pollReply, r.err == nil || gone, "%s", r):
			if failures++; failures == maxFailures {
				return errors.New(r.String())
			}
		case state == osb.StateInProgress:
			failures = 0
		default:
			if res.running = nil; !c.expect(pollEnds, state != osb.StateFailed, "%s", r) {
				return errors.New(r.String())
			}
			return nil
		}
	}
	err := fmt.Errorf("%s had not ended after %s", began.call, res.limit)
	c.expect(pollEnds, false, "%v", err)
	return err
}

func (c *checker) sendDelete(ctx context.Context, name string, ref osb.Ref) reply {
	remove := c.client.Deprovision
	if ref.BindingID != "" {
		remove = c.client.Unbind
	}
	return c.call(name, ref, func() (osb.Result, error) {
		return remove(ctx, osb.DeleteRequest{Ref: ref, AcceptsIncomplete: true})
	})
}

// remove deletes a resource, or reports it as a leftover, and returns whether it is gone. An interruption does not stop
// it. confirmed is true if the resource is known to exist.
func (c *checker) remove(ctx context.Context, res *resource, confirmed bool) bool {
	if res.presence == absent || res.presence == leftover {
		return res.presence == absent
	}
	c.opts.Progress("%s: deleting", res)
	err := c.tryRemove(context.WithoutCancel(ctx), res, confirmed)
	if res.presence = absent; err != nil {
		res.presence = leftover
		c.report.Left = append(c.report.Left, Leftover{res.InstanceID, res.BindingID, res.ServiceID, res.PlanID, err.Error()})
	}
	return err == nil
}

func (c *checker) tryRemove(ctx context.Context, res *resource, confirmed bool) (err error) {
	name := "an unbind"
	if res.BindingID == "" {
		name = "a deprovision"
		if slices.ContainsFunc(c.created, func(b *resource) bool { return b.InstanceID == res.InstanceID && b.presence == leftover }) {
			return errors.New("its bindings must be deleted first")
		}
	}
	ref, earlier := res.Ref, res.running
	send := func(name string) reply { return c.sendDelete(ctx, name, ref) }
	for try, retry := 1, newBackoff(c.opts.Wait); ; try++ {
		r := c.retryWhileBusy(ctx, func() reply {
			r := send(name)
			if r.is(osb.Busy) && res.running != nil {
				c.poll(ctx, "a poll", res.Ref, res.running.Operation) // Some brokers finish their work only when polled.
			}
			return r
		})
		if earlier != nil && try == 1 && r.err != nil && !r.is(osb.Busy) {
			// A broker may not know of a resource, or not delete it, until its earlier work has ended.
			_ = c.await(ctx, res, *earlier, false) // res.running shows whether it ended.
			if r = send(name); r.is(osb.Gone) && res.running != nil {
				return fmt.Errorf("%s was not seen to end, and may still take effect", earlier.call)
			}
		}
		if confirmed && try == 1 {
			c.expect(deleteStatus, r.err == nil, "%s", r)
		}
		switch {
		case r.is(osb.Gone) && res.presence == unanswered:
			return errors.New("its create got no answer, and may still take effect; the broker does not have it yet")
		case r.is(osb.Gone) && try == 1 && res.BindingID != "" && res.other != (osb.Ref{}):
			err = errors.New(r.String()) // A broker may find a binding only under the ids that it stored, so try the others.
		case r.Outcome == osb.Accepted:
			if err = c.follow(ctx, res, r, true, send); err == nil {
				return nil
			}
		case r.is(osb.Gone), r.status == http.StatusOK && r.err == nil, r.status == http.StatusNoContent,
			r.status == http.StatusOK && len(c.recorder.body) == 0:
			return nil
		default:
			err = errors.New(r.String())
		}
		if r.refused() && res.other != (osb.Ref{}) {
			if ref == res.Ref {
				ref = res.other
			} else {
				ref = res.Ref
			}
		}
		if try == maxFailures || !retry.pause(ctx, r.RetryAfter) {
			return err
		}
	}
}

// cleanUp deletes whatever may still exist, newest first, so that bindings are deleted before their instance.
func (c *checker) cleanUp(ctx context.Context) {
	for _, res := range slices.Backward(c.created) {
		c.remove(ctx, res, false)
	}
}
