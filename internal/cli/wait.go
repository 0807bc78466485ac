package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/text"
)

// waiting is the flags --wait and --timeout.
type waiting struct {
	on      bool
	timeout patience
}

// patience is a duration, of which -1 and 0 mean for ever.
type patience struct {
	limit time.Duration
	given string
}

func (p *patience) String() string { return p.given }
func (p *patience) Type() string   { return "duration" }

func (p *patience) Set(word string) (err error) {
	if p.limit, p.given = 0, word; word == "-1" {
		return nil
	}
	if p.limit, err = time.ParseDuration(word); err != nil {
		return errors.New("give a duration such as 90s or 15m, or -1 for no limit")
	}
	return nil
}

func (w *waiting) addFlags(cmd *cobra.Command) {
	w.timeout = patience{5 * time.Minute, "5m"}
	flags := cmd.Flags()
	flags.BoolVar(&w.on, "wait", false, "Show progress until the work is done, and fail at once if it stalls")
	flags.Var(&w.timeout, "timeout", "How long --wait waits; -1 for no limit")
	flags.Duration("interval", time.Second, "As in svcat; it has no effect, since changes show as they happen")
	flags.Lookup("interval").Hidden = true
}

// untilReady waits, if that is wanted, and fails unless the object becomes ready.
func (w *waiting) untilReady(ctx context.Context, s *session, ref actions.Ref) error {
	return w.until(ctx, s, false, ref)
}

// untilSettled is like untilReady, but an object may also go. One time limit covers them all.
func (w *waiting) untilSettled(ctx context.Context, s *session, refs ...actions.Ref) error {
	return w.until(ctx, s, true, refs...)
}

func (w *waiting) until(ctx context.Context, s *session, mayGo bool, refs ...actions.Ref) error {
	if !w.on || s.dryRun() {
		return nil
	}
	if w.timeout.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.timeout.limit)
		defer cancel()
	}
	for _, ref := range refs {
		state, err := follow(ctx, s, ref)
		see := fmt.Sprintf("chandler describe %s %s -n %s", ref.Kind, ref.Name, ref.Namespace)
		switch timedOut := errors.Is(ctx.Err(), context.DeadlineExceeded); {
		case err != nil && timedOut && state.Reason == actions.ReasonPending:
			return fmt.Errorf("the controller has not taken up %s after %s; check that it runs: chandler doctor", ref, w.timeout.given)
		case err != nil && timedOut:
			return fmt.Errorf("%s is not done after %s (%s). The work goes on; see: %s", ref, w.timeout.given, cmp.Or(state.Message, "no news yet"), see)
		case err != nil && ctx.Err() != nil:
			return fmt.Errorf("stopped waiting for %s. The work goes on; see: %s", ref, see)
		case err != nil:
			return err
		case state.Phase == actions.Stalled:
			return fmt.Errorf("%s is stalled (%s): %s", ref, state.Reason, state.Message)
		case state.Phase == actions.Gone && !mayGo:
			return fmt.Errorf("%s was deleted before it was ready", ref)
		case flagText(s.cmd, "output") != "":
		case state.Phase == actions.Gone:
			s.say("%s is deleted", ref)
		default:
			s.say("%s is ready", ref)
		}
	}
	return nil
}

// follow writes a line for each step of an object's progress. A terminal also gets a spinner and the time so far.
func follow(ctx context.Context, s *session, ref actions.Ref) (final actions.State, err error) {
	const frame = 100 * time.Millisecond
	var (
		screen  = s.remarks()
		spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
		started = time.Now()
		states  = make(chan actions.State)
		ticks   <-chan time.Time
		reason  = actions.ReasonPending
		said    string
	)
	go func() {
		defer close(states)
		final, err = s.client.Await(ctx, ref, func(state actions.State) { states <- state })
	}()
	erase := func() {}
	if screen.width > 0 {
		ticker := time.NewTicker(frame)
		defer ticker.Stop()
		ticks, erase = ticker.C, func() { fmt.Fprint(screen.w, "\r"+ansi.EraseEntireLine) }
	}
	for {
		select {
		case state, more := <-states:
			if erase(); !more {
				return final, err
			}
			if reason = state.Reason; reason != actions.ReasonPending && state.Message != said {
				if said = state.Message; strings.HasPrefix(said, strings.ToLower(reason)) {
					screen.paragraph(toneFaint, said)
				} else {
					screen.paragraph(toneFaint, reason+": "+said)
				}
			}
		case <-ticks:
			elapsed := time.Since(started)
			line := text.Clean(fmt.Sprintf("%c %s %s", spinner[int(elapsed/frame)%len(spinner)], reason, elapsed.Truncate(time.Second)), maxLine)
			fmt.Fprint(screen.w, "\r"+screen.paint(toneBusy, ansi.Truncate(line, screen.width-1, ""))+ansi.EraseLineRight)
		}
	}
}
