package check_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	fb "github.com/chandler-catalog/chandler/test/faultybroker"
)

func TestAnInterruptionInAnyCallLeavesNothing(t *testing.T) {
	// A synchronous run makes fewer calls than an asynchronous one, and neither makes this many.
	const most = 45
	for _, async := range []bool{false, true} {
		for n := 1; n <= most; n++ {
			t.Run(fmt.Sprint("async ", async, " call ", n), func(t *testing.T) {
				r := newRig(t)
				if async {
					r.Every(changes...).Async(fb.Async{})
				}
				ctx, interrupt := context.WithCancel(t.Context())
				defer interrupt()
				r.Every().Hook(func(fb.Call) {
					if r.Count() == n {
						interrupt()
					}
				})
				report := r.run(ctx)
				wantFindings(t, report)
				if len(report.Left) > 0 || (ctx.Err() != nil) != (report.Stopped == "it was interrupted") || r.Count() >= most {
					t.Errorf("got %+v after %d calls", report, r.Count())
				}
			})
		}
	}
}

func TestGoneIsNotBelievedWhileACreateRuns(t *testing.T) {
	for name, async := range map[string]fb.Async{"ends": {Polls: 1}, "never ends": {Held: true}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			r.Next(fb.Provision).Hook(func(fb.Call) { interrupt() })
			r.Next(fb.Provision).Async(async)
			gone := r.Next(fb.Deprovision)
			if async.Held {
				gone, r.opts.Wait = r.Every(fb.Deprovision), 200*time.Millisecond
			}
			gone.Reply(http.StatusGone, `{}`)
			if report := r.run(ctx); (len(report.Left) == 1) != async.Held {
				t.Errorf("got %+v", report)
			}
		})
	}
}

func TestWhatAFailedCreateLeftIsDeleted(t *testing.T) {
	for _, kind := range []fb.Kind{fb.Provision, fb.Bind} {
		for _, status := range []int{0, 201, 302, 500, 504} {
			t.Run(fmt.Sprint(kind, " ", status), func(t *testing.T) {
				r := newRig(t)
				if status == 0 {
					r.Next(kind).AfterWork().Drop()
				} else {
					r.Next(kind).AfterWork().Reply(status, "not JSON")
				}
				if report := r.run(t.Context()); report.Stopped == "" || len(report.Left) > 0 || len(r.Instances()) != 1 {
					t.Errorf("got %+v", report)
				}
			})
		}
	}
}

func TestWhatCannotBeDeletedIsListed(t *testing.T) {
	for name, test := range map[string]struct {
		script func(*rig)
		left   int
	}{
		"unbind fails":           {func(r *rig) { r.Every(fb.Unbind).Reply(500, "{}") }, 3},
		"deprovision is lost":    {func(r *rig) { r.Every(fb.Deprovision).Reply(404, "{}") }, 1},
		"deprovision fails late": {func(r *rig) { r.Every(fb.Deprovision).Async(fb.Async{Fail: "stuck"}) }, 1},
		"provision is delayed":   {func(r *rig) { r.Next(fb.Provision).Late().Drop() }, 1},
		"provision never ends": {func(r *rig) {
			r.opts.Wait = 200 * time.Millisecond
			r.Next(fb.Provision).Async(fb.Async{Held: true})
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			test.script(r)
			report := r.run(t.Context())
			if len(report.Left) != test.left || report.Stopped == "" || len(r.Violations()) != 1 {
				t.Errorf("got %+v, and the violations %v", report, r.Violations())
			}
		})
	}
}

func TestAnInstanceWhosePlanIsInDoubtIsDeleted(t *testing.T) {
	for name, script := range map[string]func(*rig){
		"moved with an error":  func(r *rig) { r.Next(fb.Update).AfterWork().Reply(500, `{}`) },
		"unmoved with success": func(r *rig) { r.Next(fb.Update).Reply(200, `{}`) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			script(r)
			wantFinished(t, r.run(t.Context()))
		})
	}
}

func TestARefusedCreateIsNeverDeleted(t *testing.T) {
	r := newRig(t)
	r.Next(fb.Provision).Reply(http.StatusConflict, `{"description":"that id is taken"}`)
	if report := r.run(t.Context()); !strings.Contains(report.Stopped, "that id is taken") || r.Count(fb.Deprovision) > 0 {
		t.Errorf("got %+v after %v", report, r.Calls())
	}
}
