package cli

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/chandler-catalog/chandler/internal/check"
)

// printCheckReport writes errors, then warnings. The findings for one rule are grouped together.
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
			s.paragraph(map[check.Severity]style{check.Error: styleBad, check.Warning: styleBusy}[severity], string(severity)+": "+first.ID)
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
		s.paragraph(styleBad, "left at the broker: "+left.Reason)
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
	t.field("Result", fmt.Sprintf("%s and %s; %s passed, at API version %s", plural(report.Count(check.Error), "error"),
		plural(report.Count(check.Warning), "warning"), plural(len(report.Passed), "rule"), report.APIVersion))
	s.table(t)
}

// checkVerdict returns an error with the reasons to fail. It names what was left at the broker, which the user must see
// even when the report is redirected to a file.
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
		reasons = append(reasons, "the check found "+plural(n, "error"))
	}
	if n := report.Count(check.Warning); n > 0 && strict {
		reasons = append(reasons, "--strict fails on the "+plural(n, "warning"))
	}
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(strings.Join(reasons, "; "))
}
