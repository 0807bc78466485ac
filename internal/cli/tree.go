package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/condition"
)

func treeCommand() *cobra.Command {
	var (
		filter instanceFilter
		format outputFormat
	)
	cmd := withCluster(&cobra.Command{
		Use:     "tree",
		Short:   "Show brokers, instances, bindings and Secrets, with their state",
		Example: "  chandler tree -n shop\n  chandler tree -A -l team=payments -o json",
		Args:    noArgs,
	}, func(ctx context.Context, s *session, _ []string) error {
		namespace := filter.namespace(s)
		tree, err := s.client.Tree(ctx, namespace, filter.selector)
		switch {
		case err != nil:
			return err
		case format.structured():
			err = format.encode(s.cmd.OutOrStdout(), tree)
		case len(tree.Roots) == 0:
			filter.noteNone(s, "instances")
			return nil
		default:
			rows := treeRows{newTable("NAME", "SERVICE", "STATUS", "MESSAGE"), namespace, s.client.GlobalNamespace(), format.wide()}
			if rows.wide {
				rows.table.header = []string{"NAME", "SERVICE", "STATUS", "ID", "MESSAGE"}
			}
			for _, root := range tree.Roots {
				rows.addNode(root, "", "")
			}
			rows.print(s.stdout())
		}
		s.warn(tree.Caveats...)
		return err
	})
	filter.addFlags(cmd)
	format = outputFlag(cmd, "table", "wide", "json", "yaml")
	return cmd
}

type treeRows struct {
	table             *table
	namespace, global string
	wide              bool
}

// blank is a placeholder for a space in a branch, because a table collapses the spaces in its cells.
const blank = "\u2800"

func (t treeRows) print(out screen) {
	var drawn strings.Builder
	w := out.w
	out.w = &drawn
	out.table(t.table)
	fmt.Fprint(w, strings.ReplaceAll(drawn.String(), blank, " "))
}

var phaseStyles = map[actions.Phase]style{
	actions.Ready: styleGood, actions.Working: styleBusy, actions.Stalled: styleBad, actions.Missing: styleBad, actions.Unknown: styleFaint,
}

// addNode adds the rows for a node and its children. branch is the prefix of the node's row, and trunk that of its children's.
func (t treeRows) addNode(node *actions.Node, branch, trunk string) {
	name := node.Namespace + "/" + node.Name
	if node.Namespace == t.namespace || node.Kind == actions.SecretKind || node.Kind == actions.Broker && node.Namespace == t.global {
		name = node.Name
	}
	status, message := string(node.Phase), node.Message
	switch {
	case node.Phase == actions.Stalled:
		message = node.Reason + ": " + message
	case node.Phase == actions.Working:
		status = node.Reason
	case !node.Warning && !slices.Contains(notableReasons, condition.Reason(node.Reason)):
		message = ""
	}
	cells := []string{strings.ReplaceAll(branch, " ", blank) + string(node.Kind) + " " + name, strings.TrimSuffix(node.Class+"/"+node.Plan, "/"), status}
	if t.wide {
		cells = append(cells, node.ExternalID)
	}
	t.table.add(append(cells, message)...).setStyle(2, phaseStyles[node.Phase])
	for i, child := range node.Children {
		if i < len(node.Children)-1 {
			t.addNode(child, trunk+"├─ ", trunk+"│  ")
		} else {
			t.addNode(child, trunk+"└─ ", trunk+"   ")
		}
	}
}
