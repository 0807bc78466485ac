package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

// An instanceFilter is the flags -A and -l.
type instanceFilter struct {
	everywhere bool
	selector   string
}

func (f *instanceFilter) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.everywhere, "all-namespaces", "A", false, "Cover every namespace")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "Cover only the instances with these labels, as in team=shop,tier!=dev")
}

func (f *instanceFilter) namespace(s *session) string {
	if f.everywhere {
		return ""
	}
	return s.namespace
}

func (f *instanceFilter) noteNone(s *session, what string) {
	if f.selector != "" {
		what += " with the labels " + f.selector
	}
	if f.everywhere {
		s.note("no %s in any namespace", what)
	} else {
		s.note("no %s in namespace %s; see the others with -n or -A", what, s.namespace)
	}
}

// conclude fails with the summary of a check's findings, or else writes it as a remark.
func conclude(cmd *cobra.Command, found map[actions.Severity]int, strict bool, summary string) error {
	if found[actions.Error] > 0 || strict && found[actions.Warning] > 0 {
		return errors.New(summary)
	}
	writeLine(cmd.ErrOrStderr(), "%s", summary)
	return nil
}

// verdict reads as "2 errors and 1 warning".
func verdict(found map[actions.Severity]int) string {
	errs := quantity(found[actions.Error], "error")
	if found[actions.Warning] == 0 {
		return errs
	}
	return errs + " and " + quantity(found[actions.Warning], "warning")
}

func quantity(n int, noun string) string {
	if n == 0 {
		return "no " + noun + "s"
	}
	return checkCount(n, noun)
}
