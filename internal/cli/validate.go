package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/manifest"
	"github.com/chandler-catalog/chandler/internal/validate"
)

type validateFlags struct {
	opts   validate.Options
	files  []string
	strict bool
	format outputFormat
}

func validateCommand() *cobra.Command {
	var v validateFlags
	cmd := withCluster(&cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check manifests before they are applied",
		Long: "Find what the API server or the controller would refuse: a misspelt field, a class or plan that is not on offer,\n" +
			"parameters that break the plan's schema, a binding with no instance. Each finding has its file and line.\n" +
			"The catalog is the cluster's. With --catalog, no cluster is needed. Nothing is written, and no Secret is read.",
		Example: "  chandler validate -f deploy/ -n shop\n  helm template shop ./chart | chandler validate -f - --catalog data.json",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(v.files) == 0 {
				return usageError(cmd, "name a file or folder with -f, or - for standard input")
			}
			// A shell turns -f *.yaml into one value and some arguments.
			v.files = append(v.files, args...)
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}, func(ctx context.Context, s *session, _ []string) error {
		v.opts.Cluster, v.opts.Namespace = s.client, s.namespace
		return v.run(ctx, s.cmd)
	})
	inCluster := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		named := flagText(cmd, "namespace")
		v.opts.GlobalNamespace, v.opts.OnlyNamespace = flagText(cmd, "global-namespace"), named != ""
		if len(v.opts.CatalogFiles) == 0 {
			return inCluster(cmd, args)
		}
		v.opts.Namespace = cmp.Or(named, metav1.NamespaceDefault)
		return v.run(cmd.Context(), cmd)
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&v.files, "filename", "f", nil, "A file, a folder at any depth, or - for standard input; may be repeated")
	flags.StringArrayVar(&v.opts.CatalogFiles, "catalog", nil, "A broker's catalog as JSON, or exported classes and plans, in place of the cluster; may be repeated")
	flags.BoolVar(&v.strict, "strict", false, "Fail on warnings too")
	flags.BoolP("recursive", "R", true, "Folders are always read at any depth")
	flags.Lookup("recursive").Hidden = true
	v.format = outputFlag(cmd, "json", "yaml")
	return cmd
}

func (v *validateFlags) run(ctx context.Context, cmd *cobra.Command) error {
	objects, unread := manifest.Read(v.files, cmd.InOrStdin())
	// A pipe is empty when the command before it failed.
	if len(objects) == 0 && unread == nil {
		return errors.New("the input holds no objects; check -f, or the command that feeds it")
	}
	report, err := validate.Check(ctx, objects, unread, v.opts)
	if err != nil {
		return err
	}
	found := map[actions.Severity]int{}
	for _, f := range report.Findings {
		if found[f.Severity]++; v.format.structured() {
			continue
		}
		if f.Line > 0 {
			f.File += ":" + strconv.Itoa(f.Line)
		}
		if f.Object != "" {
			f.Message = f.Object + ": " + f.Message
		}
		writeLine(cmd.OutOrStdout(), "%s: %s: %s", f.File, f.Severity, f.Message)
	}
	for _, caveat := range report.Caveats {
		writeLine(cmd.ErrOrStderr(), "note: %s", caveat)
	}
	if v.format.structured() {
		if err := v.format.encode(cmd.OutOrStdout(), report); err != nil {
			return err
		}
	}
	summary := fmt.Sprintf("found %s; checked %s", countFindings(found), quantity(report.Checked, "object"))
	if report.Skipped > 0 {
		summary += fmt.Sprintf(", and skipped %d of other kinds", report.Skipped)
	}
	return finishCheck(cmd, found, v.strict, summary)
}
