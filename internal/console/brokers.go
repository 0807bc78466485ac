package console

import (
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/condition"
)

type brokersView struct {
	layoutData
	Brokers  []broker
	Receipts actions.ReceiptList
	// ReceiptsHidden is the reason why receipts are not shown. MoreReceipts counts those that do not fit on the page.
	ReceiptsHidden string
	MoreReceipts   int
	Caveats        []string
}

type broker struct {
	*v1.ServiceBroker
	State   actions.State
	Private bool
	Address string
}

// LastRefresh says how the last fetch of the catalog ended, if that is known.
func (b broker) LastRefresh() string {
	switch {
	case b.Status.Retry != nil:
		return "failed"
	case b.State.Phase == actions.Ready, b.State.Reason == string(condition.CallsFailing):
		return "succeeded"
	}
	return "–"
}

const shownReceipts = 200

func (s *Server) brokers(req request) error {
	page := brokersView{layoutData: s.layout(req, "brokers", "Brokers")}
	page.Poll = true
	global := s.client.GlobalNamespace()
	var forbidden error
	for _, namespace := range slices.Compact([]string{global, req.namespace}) {
		found, err := s.client.Brokers(req.Context(), namespace, "")
		if apierrors.IsForbidden(err) {
			if page.Caveats = append(page.Caveats, err.Error()); namespace == global {
				forbidden = err
			}
		} else if err != nil {
			return err
		}
		for _, b := range found {
			shown := broker{ServiceBroker: b, State: actions.StateOf(b), Private: namespace != global, Address: "provider " + b.Spec.Provider}
			if u, err := url.Parse(b.Spec.URL); err == nil && b.Spec.URL != "" {
				shown.Address = u.Redacted()
			}
			page.Brokers = append(page.Brokers, shown)
		}
	}
	if forbidden != nil && len(page.Brokers) == 0 {
		return forbidden
	}
	var err error
	if page.Receipts, err = s.client.Receipts(req.Context(), ""); apierrors.IsForbidden(err) {
		page.ReceiptsHidden = sentence(err.Error())
	} else if err != nil {
		return err
	}
	if page.MoreReceipts = max(0, len(page.Receipts.Items)-shownReceipts); page.MoreReceipts > 0 {
		page.Receipts.Items = page.Receipts.Items[:shownReceipts]
	}
	return s.show(req, page)
}

func (s *Server) refresh(req request) error {
	if err := s.client.Retry(req.Context(), actions.Ref{Kind: actions.Broker, Namespace: req.PathValue("brokerNamespace"), Name: req.PathValue("name")}); err != nil {
		return err
	}
	return s.redirect(req, s.pagePath(req.namespace, "brokers"), refreshed)
}
