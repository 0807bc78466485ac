package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

func doctorCommand() *cobra.Command {
	var (
		exam               actions.Examination
		everywhere, strict bool
		format             outputFormat
	)
	cmd := withCluster(&cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong or stuck, and name the cure",
		Long: "Check the installation, and the objects of every namespace, or with -n those of one. What your rights\n" +
			"do not cover is skipped. Nothing is changed, and no broker is called. It fails if it finds an error.",
		Example: "  chandler doctor\n  chandler doctor -n shop --stuck-after 1h",
		Args:    noArgs,
	}, func(ctx context.Context, s *session, _ []string) error {
		if exam.Fallback = s.namespace; s.named && !everywhere {
			exam.Namespace = s.namespace
		}
		checks, err := s.client.Diagnose(ctx, exam)
		if err != nil {
			return err
		}
		if format.structured() {
			err = format.encode(s.cmd.OutOrStdout(), map[string][]actions.Check{"checks": checks})
		} else {
			printChecks(s.out(), checks)
		}
		found, skipped := map[actions.Severity]int{}, 0
		for _, check := range checks {
			if check.Result == actions.Skipped {
				skipped++
			}
			for _, finding := range check.Findings {
				found[finding.Severity]++
			}
		}
		summary := "found " + verdict(found)
		switch {
		case err != nil:
			return err
		case skipped == len(checks):
			return errors.New("your rights cover none of the checks; name your namespace with -n, or ask an operator")
		case skipped > 0:
			summary += "; skipped " + quantity(skipped, "check")
		}
		return conclude(s.cmd, found, strict, summary)
	})
	flags := cmd.Flags()
	flags.BoolVarP(&everywhere, "all-namespaces", "A", false, "Check every namespace, as without -n")
	flags.DurationVar(&exam.StuckAfter, "stuck-after", 30*time.Minute, "How long work may go on before it is reported")
	flags.BoolVar(&strict, "strict", false, "Fail on warnings too")
	format = outputFlag(cmd, "json", "yaml")
	return cmd
}

var severityTones = map[actions.Severity]tone{actions.OK: toneGood, actions.Warning: toneBusy, actions.Error: toneBad, actions.Skipped: toneFaint}

func printChecks(out screen, checks []actions.Check) {
	overview := newTable("CHECK", "RESULT", "SUMMARY")
	for _, check := range checks {
		overview.add(check.Name, string(check.Result), check.Summary).tint(1, severityTones[check.Result])
	}
	out.table(overview)
	for _, check := range checks {
		for _, f := range check.Findings {
			out.heading(string(f.Severity) + ": " + f.Kind + " " + strings.TrimPrefix(f.Namespace+"/"+f.Name, "/") + ": " + f.Reason)
			details := newTable()
			details.indent = "  "
			details.field("Cause", f.Message)
			details.field("Cure", f.Cure)
			out.table(details)
		}
	}
}
