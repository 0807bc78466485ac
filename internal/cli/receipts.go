package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

func adoptCommand() *cobra.Command {
	var (
		req    actions.AdoptRequest
		ref    actions.Ref
		broker string
	)
	cmd := withCluster(&cobra.Command{
		Use:   "adopt NAME",
		Short: "Attach an instance to a service that exists",
		Long: "Grant a service to a namespace, and create or change the instance NAME so that it stands for that service.\n" +
			"The id is --external-id, or else the one in the instance's record or spec, or in the receipt of that name.\n" +
			"Nothing is created at the broker. Deleting an adopted instance keeps the service, unless its deletionPolicy is Delete.",
		Example: "  chandler adopt orders -n shop\n  chandler adopt orders -n shop --external-id 7f3a --class postgresql --plan small",
		Args:    nameInto(&ref, actions.Instance),
		ValidArgsFunction: completeReceipts(func(s *session, r receipt.Receipt) string {
			if r.Instance.Namespace != s.namespace {
				return ""
			}
			return r.Instance.Name
		}),
	}, func(ctx context.Context, s *session, _ []string) error {
		ref.Namespace = s.namespace
		req.Namespace, req.Name, req.Broker = ref.Namespace, ref.Name, parseReference(broker)
		done, err := s.client.Adopt(ctx, req)
		if err != nil {
			return err
		}
		r := done.Receipt
		s.warn(done.Caveats...)
		if done.MovedFrom != "" {
			s.reportChange("service %s moves from namespace %s to %s", r.ID, done.MovedFrom, req.Namespace)
		}
		switch done.Outcome {
		case actions.AlreadyOwned:
			s.result("instance %s holds service %s already", r.Instance, r.ID)
		case actions.InstanceCreated:
			s.reportChange("instance %s is created, and adopts service %s at broker %s", r.Instance, r.ID, r.Broker.Name)
		default:
			s.reportChange("instance %s adopts service %s at broker %s", r.Instance, r.ID, r.Broker.Name)
		}
		return nil
	})
	flags := cmd.Flags()
	flags.StringVar(&req.ExternalID, "external-id", "", "The broker's id for the service")
	flags.StringVar(&req.Class, "class", "", "The service's class, if it has no receipt")
	flags.StringVar(&req.Plan, "plan", "", "The service's plan, if it has no receipt")
	flags.StringVar(&broker, "broker", "", "The broker, as NAME or NAMESPACE/NAME, if several offer the class")
	completeCatalogFlags(cmd)
	dryRunFlag(cmd)
	return cmd
}

func discardCommand() *cobra.Command {
	var yes bool
	cmd := withCluster(&cobra.Command{
		Use:   "discard ID",
		Short: "Forget a service that was left at its broker",
		Long: "Delete the receipt for a service. The service stays at its broker, and its name is free for a new instance.\n" +
			"To delete the service instead, adopt it, set the instance's deletionPolicy to Delete, and delete the instance.\n" +
			"A terminal is asked first.",
		Args:              oneArg("name one id from `chandler get receipts`"),
		ValidArgsFunction: completeReceipts(func(_ *session, r receipt.Receipt) string { return r.ID + "\t" + r.Instance.String() }),
	}, func(ctx context.Context, s *session, args []string) error {
		r, err := s.client.DryRun().Discard(ctx, args[0])
		if err != nil {
			return err
		}
		service := fmt.Sprintf("service %s (class %q, plan %q)", r.ID, cmp.Or(r.Class.Name, r.Class.ID), cmp.Or(r.Plan.Name, r.Plan.ID))
		consequence := fmt.Sprintf("this deletes the cluster's only record of %s, which broker %s keeps and may go on billing", service, r.Broker.Name)
		if err := s.confirmOnTerminal(ctx, yes, consequence); err != nil {
			return err
		}
		if _, err := s.client.Discard(ctx, args[0]); err != nil {
			return err
		}
		s.reportChange("the receipt is discarded; %s stays at broker %s", service, r.Broker.Name)
		return nil
	})
	yesFlag(cmd, &yes)
	dryRunFlag(cmd)
	return cmd
}

// A listedReceipt is a receipt as -o json shows it.
type listedReceipt struct {
	ID       string          `json:"id"`
	Instance v1.Reference    `json:"instance"`
	Broker   v1.Reference    `json:"broker"`
	Class    v1.CatalogEntry `json:"class"`
	Plan     v1.CatalogEntry `json:"plan"`
	Reason   string          `json:"reason"`
	Adopted  bool            `json:"adopted"`
}

// receipts lists the receipts of every namespace, unless -n names one. A name matches an id or an instance's name.
func (q *query) receipts(ctx context.Context, s *session) error {
	namespace := ""
	if s.namespaceGiven && !q.allNamespaces {
		namespace = s.namespace
	}
	list, err := s.client.Receipts(ctx, namespace)
	if err != nil {
		return err
	}
	// Receipts are ConfigMaps, so a wrong cluster or global namespace would look the same as one with no receipts.
	if len(list.Items) == 0 {
		if _, err := s.client.Names(ctx, actions.Broker, s.client.GlobalNamespace()); meta.IsNoMatchError(err) {
			return err
		}
		if err := s.client.CheckNamespace(ctx, s.client.GlobalNamespace()); err != nil {
			return err
		}
	}
	for _, unreadable := range list.Unreadable {
		s.warn(unreadable.Error())
	}
	found, err := selectByName(q, list.Items, func(r receipt.Receipt) []string { return []string{r.ID, r.Instance.Name} })
	if err != nil {
		return err
	}
	items, t := []listedReceipt{}, newTable("NAMESPACE", "INSTANCE", "ID", "BROKER", "CLASS", "PLAN", "REASON", "ADOPTED")
	for _, r := range found {
		items = append(items, listedReceipt{
			r.ID, v1.Reference{Namespace: r.Instance.Namespace, Name: r.Instance.Name}, v1.Reference{Namespace: r.Broker.Namespace, Name: r.Broker.Name},
			r.Class, r.Plan, string(r.Reason), r.Adopted,
		})
		t.add(r.Instance.Namespace, r.Instance.Name, r.ID, r.Broker.Name, cmp.Or(r.Class.Name, r.Class.ID),
			cmp.Or(r.Plan.Name, r.Plan.ID), string(r.Reason), strconv.FormatBool(r.Adopted))
	}
	switch {
	case q.format.structured():
		return q.format.encode(s.cmd.OutOrStdout(), map[string][]listedReceipt{"items": items})
	case !q.format.forPeople():
		for _, r := range items {
			s.result("%s", r.ID)
		}
	case len(items) == 0:
		s.note("no receipts")
	default:
		s.stdout().table(t)
	}
	return nil
}

// completeReceipts completes one word for each receipt that is not adopted.
func completeReceipts(word func(*session, receipt.Receipt) string) cobra.CompletionFunc {
	return fromCluster(func(ctx context.Context, s *session, args []string) (words []string, err error) {
		list, err := s.client.Receipts(ctx, "")
		for _, r := range list.Items {
			if len(args) == 0 && !r.Adopted {
				words = append(words, word(s, r))
			}
		}
		return words, err
	})
}
