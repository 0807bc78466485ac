package cli

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/chandler-catalog/chandler/internal/check"
)

// printCheckReport writes errors, then warnings, each rule once with all that was seen of it.
func printCheckReport(s screen, report *check.Report) {
	for _, severity := range []check.Severity{check.Error, check.Warning} {
		rest := slices.DeleteFunc(slices.Clone(report.Findings), func(f check.Finding) bool { return f.Severity != severity })
		for len(rest) > 0 {
			first, t := rest[0], newTable()
			t.indent = "  "
			t.field("Rule", first.Rule)
			rest = slices.DeleteFunc(rest, func(f check.Finding) bool {
				if f.ID == first.ID {
					t.field("Seen", f.Seen)
				}
				return f.ID == first.ID
			})
			t.field("Fix", first.Fix)
			t.field("See", first.Reference)
			s.paragraph(map[check.Severity]tone{check.Error: toneBad, check.Warning: toneBusy}[severity], string(severity)+": "+first.ID)
			s.table(t)
			fmt.Fprintln(s.w)
		}
	}
	for _, left := range report.Left {
		path := "/v2/service_instances/" + left.InstanceID
		if left.BindingID != "" {
			path += "/service_bindings/" + left.BindingID
		}
		query := url.Values{"accepts_incomplete": {"true"}, "service_id": {left.ServiceID}, "plan_id": {left.PlanID}}
		s.paragraph(toneBad, "left at the broker: "+left.Reason)
		writeLine(s.w, "DELETE %s?%s", path, query.Encode()) // Unwrapped, to be copied.
		fmt.Fprintln(s.w)
	}
	if report.APIVersion == "" {
		return
	}
	t := newTable()
	t.field("Passed", strings.Join(report.Passed, ", "))
	for _, what := range report.Skipped {
		t.field("Skipped", what)
	}
	t.field("Result", fmt.Sprintf("%s and %s; %s passed, at API version %s", checkCount(report.Count(check.Error), "error"),
		checkCount(report.Count(check.Warning), "warning"), checkCount(len(report.Passed), "rule"), report.APIVersion))
	s.table(t)
}

func checkCount(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// checkVerdict returns the reasons to fail. It names what was left, which must be seen even when
// the report goes to a file.
func checkVerdict(report *check.Report, strict bool) error {
	var reasons []string
	for _, left := range report.Left {
		if left.BindingID != "" {
			reasons = append(reasons, "binding "+left.BindingID+" may be left at the broker")
		} else {
			reasons = append(reasons, "instance "+left.InstanceID+" may be left at the broker")
		}
	}
	if report.Stopped != "" {
		reasons = append(reasons, "the check stopped early: "+report.Stopped)
	}
	if n := report.Count(check.Error); n > 0 {
		reasons = append(reasons, "the check found "+checkCount(n, "error"))
	}
	if n := report.Count(check.Warning); n > 0 && strict {
		reasons = append(reasons, "--strict fails on the "+checkCount(n, "warning"))
	}
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(strings.Join(reasons, "; "))
}
