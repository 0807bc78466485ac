package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/text"
)

func adoptCommand() *cobra.Command {
	var (
		req    actions.AdoptRequest
		broker string
	)
	cmd := withCluster(&cobra.Command{
		Use:   "adopt NAME",
		Short: "Attach an instance to a service that exists",
		Long: "Grant a service to a namespace, and create or change the instance NAME so that it stands for that service.\n" +
			"The id is --external-id, or else the one in the instance's record or spec, or in the receipt of that name.\n" +
			"Nothing is created at the broker. Deleting an adopted instance keeps the service, unless its deletionPolicy is Delete.",
		Example: "  chandler adopt orders -n shop\n  chandler adopt orders -n shop --external-id 7f3a --class postgresql --plan small",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && args[0] != "" && !strings.Contains(args[0], "/") {
				req.Name = args[0]
				return nil
			}
			ref, err := parseRef(cmd, args, actions.Instance)
			req.Name = ref.Name
			return err
		},
	}, func(ctx context.Context, s *session, _ []string) error {
		req.Namespace = s.namespace
		if namespace, name, ok := strings.Cut(broker, "/"); ok {
			req.Broker = &v1.Reference{Namespace: namespace, Name: name}
		} else if broker != "" {
			req.Broker = &v1.Reference{Name: broker}
		}
		done, err := s.Adopt(ctx, req)
		if err != nil {
			return err
		}
		r := done.Receipt
		if done.MovedFrom != "" {
			s.say("service %s moves from namespace %s to %s", r.ID, done.MovedFrom, req.Namespace)
		}
		switch {
		case done.Needless:
			s.say("instance %s holds service %s already", r.Instance, r.ID)
		case done.Created:
			s.say("instance %s is created, and adopts service %s at broker %s", r.Instance, r.ID, r.Broker.Name)
		default:
			s.say("instance %s adopts service %s at broker %s", r.Instance, r.ID, r.Broker.Name)
		}
		return nil
	})
	flags := cmd.Flags()
	flags.StringVar(&req.ExternalID, "external-id", "", "The broker's id for the service")
	flags.StringVar(&req.Class, "class", "", "The service's class, if it has no receipt")
	flags.StringVar(&req.Plan, "plan", "", "The service's plan, if it has no receipt")
	flags.StringVar(&broker, "broker", "", "The broker, as NAME or NAMESPACE/NAME, if several offer the class")
	return cmd
}

func discardCommand() *cobra.Command {
	return withCluster(&cobra.Command{
		Use:   "discard ID",
		Short: "Forget a service that was left at its broker",
		Long: "Delete the receipt for a service. The service stays at its broker, and its name is free for a new instance.\n" +
			"To delete the service instead, adopt it, set the instance's deletionPolicy to Delete, and delete the instance.",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, "name one id from `chandler get receipts`")
			}
			return nil
		},
	}, func(ctx context.Context, s *session, args []string) error {
		r, err := s.Discard(ctx, args[0])
		if err != nil {
			return err
		}
		s.say("the receipt is discarded; service %s (class %q, plan %q) stays at broker %s",
			r.ID, cmp.Or(r.Class.Name, r.Class.ID), cmp.Or(r.Plan.Name, r.Plan.ID), r.Broker.Name)
		return nil
	})
}

func getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get receipts",
		Short: "List receipts",
		RunE:  func(cmd *cobra.Command, _ []string) error { return usageError(cmd, "name what to list") },
	}
	cmd.AddCommand(getReceiptsCommand())
	return cmd
}

func getReceiptsCommand() *cobra.Command {
	var everywhere bool
	cmd := withCluster(&cobra.Command{
		Use:     "receipts",
		Aliases: []string{"receipt"},
		Short:   "List the services that were left at their brokers, or adopted",
		Long:    "List the receipts of every namespace, or with -n those that are granted to one.",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, s *session, _ []string) error {
		namespace := ""
		if s.named && !everywhere {
			namespace = s.namespace
		}
		list, err := s.Receipts(ctx, namespace)
		if err != nil {
			return err
		}
		for _, unreadable := range list.Unreadable {
			s.note("warning: %v", unreadable)
		}
		if len(list.Items) == 0 {
			s.note("no receipts")
			return nil
		}
		table := printers.GetNewTabWriter(s.cmd.OutOrStdout())
		fmt.Fprintln(table, "NAMESPACE\tINSTANCE\tID\tBROKER\tCLASS\tPLAN\tREASON\tADOPTED")
		for _, r := range list.Items {
			row := []string{
				r.Instance.Namespace, r.Instance.Name, r.ID, r.Broker.Name, cmp.Or(r.Class.Name, r.Class.ID),
				cmp.Or(r.Plan.Name, r.Plan.ID), string(r.Reason), strconv.FormatBool(r.Adopted),
			}
			for i, cell := range row {
				row[i] = cmp.Or(text.Clean(cell, maxLine), "<none>")
			}
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
		return table.Flush()
	})
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "List every namespace's, as without -n")
	return cmd
}
