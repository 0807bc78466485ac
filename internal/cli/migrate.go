package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/manifest"
	"github.com/chandler-catalog/chandler/internal/migrate"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/validate"
)

type migrateFlags struct {
	files, catalogs          []string
	fromCluster, dryRun, yes bool
	backup                   string
	options                  migrate.Options
}

func migrateCommand() *cobra.Command {
	var m migrateFlags
	cmd := withCluster(&cobra.Command{
		Use:   "migrate (-f FILE | --from-cluster)",
		Short: "Move from Kubernetes Service Catalog",
		Long: "With -f, convert Service Catalog's manifests to Chandler's, on standard output. It needs no cluster. It also reads kustomize\n" +
			"folders, OpenShift templates and what `svcat get -o yaml` prints.\n\n" +
			"With --from-cluster, take over the live brokers, instances and bindings under their ids. Nothing is created, changed or\n" +
			"deleted at a broker, and each Secret keeps its name, type and bytes. Stop Service Catalog's controller first, and do not\n" +
			"uninstall it until this has finished. If it is cut off, run it again.",
		Example: "  chandler migrate --from-cluster --dry-run\n  chandler migrate --from-cluster\n  chandler migrate -f deploy/ > converted.yaml",
		Args:    m.checkArgs,
	}, func(ctx context.Context, s *session, _ []string) error { return m.takeOver(ctx, s) })
	flags := cmd.Flags()
	flags.StringArrayVarP(&m.files, "filename", "f", nil, "A file or folder to convert, or - for standard input")
	flags.StringArrayVar(&m.catalogs, "catalog", nil, "With -f: a broker's catalog as JSON, whose schemas the parameters are compared with; may be repeated")
	flags.BoolVar(&m.fromCluster, "from-cluster", false, "Take over what Service Catalog holds in the cluster")
	flags.BoolVar(&m.dryRun, "dry-run", false, "Show the plan, and change nothing")
	flags.BoolVarP(&m.yes, "yes", "y", false, "Do not ask before carrying out the plan")
	flags.StringVar(&m.backup, "backup", "service-catalog-backup.yaml", "Where to save the old objects and their Secrets; a name that is taken gets a number")
	flags.StringSliceVar(&m.options.Skip, "skip", nil, "Leave out instance/NAMESPACE/NAME with its bindings, or binding/NAMESPACE/NAME")
	flags.StringSliceVar(&m.options.IgnoreOperation, "ignore-operation", nil, "Take over an object, named as for --skip, whose operation will never end")
	flags.StringVar(&m.options.FormerCluster, "former-cluster-id", "", "Service Catalog's cluster id, if it is not in the ConfigMap cluster-info")
	flags.DurationVar(&m.options.Timeout, "timeout", time.Minute, "How long to wait for each broker, instance and binding")
	policy := choiceFlag(cmd, "deletion-policy", "", "What deleting an instance or a binding will do at the broker (unset, one with an id is retained)", "retain", "delete")
	flags.Lookup("namespace").Hidden = true

	inCluster := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m.options.DeletionPolicy = deletionPolicies[policy.value]
		if m.fromCluster {
			return inCluster(cmd, args)
		}
		return m.convert(cmd)
	}
	return cmd
}

func (m *migrateFlags) checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case m.fromCluster == (len(m.files) > 0) || m.fromCluster && len(args) > 0:
		return usageError(cmd, "pass either -f or --from-cluster")
	case cmd.Flags().Changed("namespace"):
		return errors.New("-n does not apply: a migration covers the whole cluster, and a converted object keeps its namespace")
	case m.fromCluster && len(m.catalogs) > 0:
		return errors.New("--catalog goes with -f; --from-cluster reads the schemas from Service Catalog's plans")
	case m.options.Timeout <= 0:
		return errors.New("--timeout must be a time above zero, such as 5m")
	}
	for _, name := range []string{"backup", "skip", "ignore-operation", "former-cluster-id"} {
		if !m.fromCluster && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s goes with --from-cluster, not with -f", name)
		}
	}
	m.files = append(m.files, args...) // A shell turns -f *.yaml into these.
	return nil
}

func (m *migrateFlags) convert(cmd *cobra.Command) error {
	plans, err := validate.ReadPlans(m.catalogs)
	if err != nil {
		return err
	}
	objects, unread := manifest.Read(m.files, cmd.InOrStdin())
	result := migrate.Convert(objects, flagText(cmd, "global-namespace"), m.options.DeletionPolicy, plans...)
	if unread != nil {
		result.Faults = append(strings.Split(unread.Error(), "\n"), result.Faults...)
	}
	for _, note := range result.Notes {
		writeLine(cmd.ErrOrStderr(), "note: %s", note)
	}
	for _, fault := range result.Faults {
		writeLine(cmd.ErrOrStderr(), "error: %s", fault)
	}
	switch {
	case len(result.Faults) > 0:
		return errors.New("nothing was converted; correct the above, and run this again")
	case len(objects) == 0:
		return errors.New("the input holds no object; check -f")
	case result.Orders > 0:
		writeLine(cmd.ErrOrStderr(), "note: an instance with no id orders a new service. If Service Catalog has made it already, run `chandler migrate --from-cluster` before you apply this")
	}
	if result.Unchecked > 0 {
		writeLine(cmd.ErrOrStderr(), "note: Chandler checks parameters against their plan's schema, which Service Catalog did not. "+
			"The plan of %s is not known here; to check now, add --catalog FILE with its broker's catalog. Also, %s",
			quantity(result.Unchecked, "object"), rules.SchemaAdvice)
	}
	if built := overlaysOf(objects); len(built) > 0 {
		writeLine(cmd.ErrOrStderr(), "note: this is what kustomize builds from %s. To keep the bases and patches apart, convert each file by itself", strings.Join(built, ", "))
	}
	_, err = cmd.OutOrStdout().Write(result.YAML)
	return err
}

// overlaysOf returns the folders whose kustomizations built any of the objects.
func overlaysOf(objects []manifest.Object) (folders []string) {
	for _, o := range objects {
		if o.Overlay != "" && !slices.Contains(folders, o.Overlay) {
			folders = append(folders, o.Overlay)
		}
	}
	return folders
}

func (m *migrateFlags) takeOver(ctx context.Context, s *session) error {
	plan, err := s.client.Migration().Plan(ctx, m.options)
	if err != nil {
		return err
	}
	showMigration(s, plan)
	switch {
	case len(plan.Blockers) > 0:
		return errors.New("nothing was changed; clear the above, and run this again")
	case plan.Empty():
		s.result("nothing is left to take over")
	case m.dryRun:
		s.note("this was a dry run, and nothing was changed")
		return nil
	default:
		if err := m.carryOut(ctx, s, plan); err != nil {
			return err
		}
	}
	if plan.Skipped > 0 {
		s.result("Skipped objects (%d) are still Service Catalog's alone. Removing it would lose track of them, and their converted manifests would order anew.", plan.Skipped)
	} else {
		s.result("Service Catalog can now be uninstalled, and no service or Secret goes with it.")
		s.result("Until then, give kubectl whole names, such as serviceinstances.servicecatalog.k8s.io: a short one can mean either kind.")
	}
	s.result("Brokers confirm each service only after it is taken over. To see the result: kubectl get serviceinstances.chandler.dev,servicebindings.chandler.dev -A")
	return nil
}

func showMigration(s *session, plan *migrate.Plan) {
	if len(plan.Steps) > 0 {
		steps := newTable("KIND", "NAME", "ID", "ACTION")
		for _, step := range plan.Steps {
			steps.add(step.Kind, step.Name, step.ID, step.Action)
		}
		s.stdout().table(steps)
	}
	for _, note := range plan.Notes {
		s.note("note: %s", note)
	}
	for _, blocker := range plan.Blockers {
		s.note("error: %s", blocker)
	}
}

func (m *migrateFlags) carryOut(ctx context.Context, s *session, plan *migrate.Plan) error {
	if !m.yes {
		if err := s.confirm(ctx, "Chandler takes these over, and Service Catalog's objects lose their finalizers"); err != nil {
			return err
		}
	}
	path, err := plan.Save(m.backup)
	if err != nil {
		return err
	}
	s.result("the old objects are saved in %s, which holds credentials", path)
	if err := plan.Run(ctx, func(line string) { s.result("%s", line) }); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		s.note("the migration is not finished: keep Service Catalog installed and stopped, and run this again")
		return err
	}
	return nil
}
