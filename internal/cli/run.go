package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
)

var variablePrefix = regexp.MustCompile(`^([A-Za-z_]\w*)?$`)

func runCommand() *cobra.Command {
	var (
		ref     actions.Ref
		opts    actions.EnvironmentOptions
		program []string
	)
	cmd := withCluster(&cobra.Command{
		Use:   "run BINDING -- COMMAND [ARG...]",
		Short: "Run a local program with a binding's credentials in its environment",
		Long: "Each key of the binding's Secret becomes a variable, as with a pod's envFrom. Nothing is written to disk.\n" +
			"The program takes this command's place, so its input, output, signals and exit code are its own.",
		Example: "  chandler run orders -n shop -- npm start\n  chandler run orders --prefix DB_ --upper -- sh -c 'psql \"$DB_URI\"'",
		Args: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			switch {
			case dash < 1 || dash == len(args):
				return usageError(cmd, "name a binding, and after -- the program")
			case !variablePrefix.MatchString(opts.Prefix):
				return fmt.Errorf("--prefix %q cannot start a variable's name; use letters, digits and _, as in DB_", opts.Prefix)
			}
			program = args[dash:]
			return nameInto(&ref, actions.Binding)(cmd, args[:dash:dash])
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return completeName(actions.Binding)(cmd, args, typed)
		},
	}, func(ctx context.Context, s *session, _ []string) error {
		path, err := exec.LookPath(program[0])
		if err != nil {
			return fmt.Errorf("cannot run %q: %w", program[0], errors.Unwrap(err))
		}
		ref.Namespace = s.namespace
		if err := s.setEnvironment(ctx, ref, opts); err != nil {
			return err
		}
		if err = ctx.Err(); err == nil {
			err = execProgram(path, program, os.Environ())
		}
		if errors.Is(err, syscall.E2BIG) {
			return fmt.Errorf("cannot run %q: the credentials are too large for an environment; name the largest in the binding's spec.secret.omit", program[0])
		}
		return fmt.Errorf("cannot run %q: %w", program[0], err)
	})
	cmd.Flags().StringVar(&opts.Prefix, "prefix", "", "Text to put before each variable's name")
	cmd.Flags().BoolVar(&opts.Upper, "upper", false, "Write each key as a shell likes it, so that private-key is PRIVATE_KEY")
	return cmd
}

// setEnvironment sets a binding's credentials in this process's environment.
func (s *session) setEnvironment(ctx context.Context, ref actions.Ref, opts actions.EnvironmentOptions) error {
	obj, err := s.client.Get(ctx, ref)
	if err != nil {
		return err
	}
	binding := obj.(*v1.ServiceBinding)
	data, err := s.client.Credentials(ctx, binding)
	if err != nil {
		return err
	}
	variables, warnings, err := actions.Environment(binding, data, opts)
	if state := actions.StateOf(binding); !state.Usable || state.Deleting {
		warnings = append(warnings, fmt.Sprintf("the credentials of %s may not work: %s", ref, state.Message))
	}
	s.warn(warnings...)
	for name, value := range variables {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}
