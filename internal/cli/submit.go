package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/actions"
)

// A submission is the flags of a command that writes one object.
type submission struct {
	wait   waiting
	format outputFormat
}

func (o *submission) addFlags(cmd *cobra.Command) {
	o.wait.addFlags(cmd)
	o.format = outputFlag(cmd, "json", "yaml", "name")
	dryRunFlag(cmd)
}

// submit writes a draft, says so, and waits if that is wanted. With -o, the object is the only result.
func (o *submission) submit(ctx context.Context, s *session, d *actions.Draft, format string, args ...any) error {
	// A dry run shows what to apply, without what the server would add.
	shown := []client.Object{d.Object.DeepCopyObject().(client.Object)}
	if d.Secret != nil {
		shown = []client.Object{d.Secret, shown[0]}
	}
	if flagText(s.cmd, "dry-run") != "client" && !d.Unchanged() {
		if err := s.Submit(ctx, d); err != nil {
			return err
		}
	}
	s.warn(d.Caveats...)
	if o.format.forPeople() {
		if s.did("%s %s", d.Ref, fmt.Sprintf(format, args...)); d.Secret != nil {
			s.did("its secret parameters are in Secret %s", d.Secret.Name)
		}
		return o.wait.untilReady(ctx, s, d.Ref)
	}
	if err := o.wait.untilReady(ctx, s, d.Ref); err != nil {
		return err
	}
	if s.dryRun() && d.Secret != nil && o.format.structured() {
		s.warn("the output holds Secret " + d.Secret.Name + " with the secret parameters; keep it out of version control")
	}
	if !s.dryRun() {
		obj, err := s.Get(ctx, d.Ref)
		if err != nil {
			return err
		}
		shown = []client.Object{obj}
	}
	return printObjects(s.cmd.OutOrStdout(), o.format, shown, true)
}
