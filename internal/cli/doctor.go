package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

func doctorCommand() *cobra.Command {
	var (
		opts                  actions.DiagnoseOptions
		allNamespaces, strict bool
		format                outputFormat
	)
	cmd := withCluster(&cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong or stuck, and name the cure",
		Long: "Check the installation, and the objects of every namespace, or with -n those of one. What your rights\n" +
			"do not cover is skipped. Nothing is changed, and no broker is called. It fails if it finds an error.",
		Example: "  chandler doctor\n  chandler doctor -n shop --stuck-after 1h",
		Args:    noArgs,
	}, func(ctx context.Context, s *session, _ []string) error {
		if opts.Fallback = s.namespace; s.namespaceGiven && !allNamespaces {
			opts.Namespace = s.namespace
		}
		checks, err := s.client.Diagnose(ctx, opts)
		if err != nil {
			return err
		}
		if format.structured() {
			err = format.encode(s.cmd.OutOrStdout(), map[string][]actions.Check{"checks": checks})
		} else {
			printChecks(s.stdout(), checks)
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
		summary := "found " + countFindings(found)
		switch {
		case err != nil:
			return err
		case skipped == len(checks):
			return errors.New("your rights cover none of the checks; name your namespace with -n, or ask an operator")
		case skipped > 0:
			summary += "; skipped " + quantity(skipped, "check")
		}
		return finishCheck(s.cmd, found, strict, summary)
	})
	flags := cmd.Flags()
	flags.BoolVarP(&allNamespaces, "all-namespaces", "A", false, "Check every namespace, as without -n")
	flags.DurationVar(&opts.StuckAfter, "stuck-after", 30*time.Minute, "How long work may go on before it is reported")
	flags.BoolVar(&strict, "strict", false, "Fail on warnings too")
	format = outputFlag(cmd, "json", "yaml")
	return cmd
}

var severityStyles = map[actions.Severity]style{actions.OK: styleGood, actions.Warning: styleBusy, actions.Error: styleBad, actions.Skipped: styleFaint}

func printChecks(out screen, checks []actions.Check) {
	overview := newTable("CHECK", "RESULT", "SUMMARY")
	for _, check := range checks {
		overview.add(check.Name, string(check.Result), check.Summary).setStyle(1, severityStyles[check.Result])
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

// finishCheck returns the summary as an error if the findings fail the command, and otherwise writes it to standard error.
func finishCheck(cmd *cobra.Command, found map[actions.Severity]int, strict bool, summary string) error {
	if found[actions.Error] > 0 || strict && found[actions.Warning] > 0 {
		return errors.New(summary)
	}
	writeLine(cmd.ErrOrStderr(), "%s", summary)
	return nil
}

// countFindings returns a phrase such as "2 errors and 1 warning".
func countFindings(found map[actions.Severity]int) string {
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
	return plural(n, noun)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
