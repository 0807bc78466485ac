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

// waitFlags holds the flags --wait and --timeout.
type waitFlags struct {
	on      bool
	timeout timeoutFlag
}

// A timeoutFlag is a duration, where -1 and 0 mean no limit.
type timeoutFlag struct {
	limit time.Duration
	given string
}

func (p *timeoutFlag) String() string { return p.given }
func (p *timeoutFlag) Type() string   { return "duration" }

func (p *timeoutFlag) Set(word string) (err error) {
	if p.limit, p.given = 0, word; word == "-1" {
		return nil
	}
	if p.limit, err = time.ParseDuration(word); err != nil {
		return errors.New("give a duration such as 90s or 15m, or -1 for no limit")
	}
	return nil
}

func (w *waitFlags) addFlags(cmd *cobra.Command) {
	w.timeout = timeoutFlag{5 * time.Minute, "5m"}
	flags := cmd.Flags()
	flags.BoolVar(&w.on, "wait", false, "Show progress until the work is done, and fail at once if it stalls")
	flags.Var(&w.timeout, "timeout", "How long --wait waits; -1 for no limit")
	flags.Duration("interval", time.Second, "As in svcat; it has no effect, since changes show as they happen")
	flags.Lookup("interval").Hidden = true
}

// untilReady waits if --wait is set, and fails unless the object becomes ready.
func (w *waitFlags) untilReady(ctx context.Context, s *session, ref actions.Ref) error {
	return w.until(ctx, s, false, ref)
}

// untilSettled is like untilReady, but also succeeds if an object is deleted. One time limit covers all the objects.
func (w *waitFlags) untilSettled(ctx context.Context, s *session, refs ...actions.Ref) error {
	return w.until(ctx, s, true, refs...)
}

func (w *waitFlags) until(ctx context.Context, s *session, allowDeleted bool, refs ...actions.Ref) error {
	if !w.on || s.dryRun() {
		return nil
	}
	if w.timeout.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.timeout.limit)
		defer cancel()
	}
	for _, ref := range refs {
		state, err := showProgress(ctx, s, ref)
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
		case state.Phase == actions.Gone && !allowDeleted:
			return fmt.Errorf("%s was deleted before it was ready", ref)
		case flagText(s.cmd, "output") != "":
		case state.Phase == actions.Gone:
			s.result("%s is deleted", ref)
		default:
			s.result("%s is ready", ref)
		}
	}
	return nil
}

// showProgress writes a line for each step of an object's progress. A terminal also gets a spinner and the time so far.
func showProgress(ctx context.Context, s *session, ref actions.Ref) (final actions.State, err error) {
	const frame = 100 * time.Millisecond
	var (
		screen      = s.stderr()
		spinner     = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
		started     = time.Now()
		states      = make(chan actions.State)
		ticks       <-chan time.Time
		reason      = actions.ReasonPending
		lastMessage string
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
			if reason = state.Reason; reason != actions.ReasonPending && state.Message != lastMessage {
				if lastMessage = state.Message; strings.HasPrefix(lastMessage, strings.ToLower(reason)) {
					screen.paragraph(styleFaint, lastMessage)
				} else {
					screen.paragraph(styleFaint, reason+": "+lastMessage)
				}
			}
		case <-ticks:
			elapsed := time.Since(started)
			line := text.Clean(fmt.Sprintf("%c %s %s", spinner[int(elapsed/frame)%len(spinner)], reason, elapsed.Truncate(time.Second)), maxLine)
			fmt.Fprint(screen.w, "\r"+screen.paint(styleBusy, ansi.Truncate(line, screen.width-1, ""))+ansi.EraseLineRight)
		}
	}
}
