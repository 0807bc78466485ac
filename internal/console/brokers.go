package console

import (
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
)

type brokersView struct {
	frame
	Brokers  []broker
	Receipts actions.ReceiptList
	// ReceiptsHidden says why the receipts are not shown. MoreReceipts counts those past the page's end.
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

const shownReceipts = 200

func (s *Server) brokers(v visit) error {
	page := brokersView{frame: s.frame(v, "brokers", "Brokers")}
	page.Poll = true
	global := s.client.GlobalNamespace()
	var forbidden error
	for _, home := range slices.Compact([]string{global, v.namespace}) {
		found, err := s.client.Brokers(v.Context(), home, "")
		if apierrors.IsForbidden(err) {
			if page.Caveats = append(page.Caveats, err.Error()); home == global {
				forbidden = err
			}
		} else if err != nil {
			return err
		}
		for _, b := range found {
			shown := broker{ServiceBroker: b, State: actions.StateOf(b), Private: home != global, Address: "provider " + b.Spec.Provider}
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
	if page.Receipts, err = s.client.Receipts(v.Context(), ""); apierrors.IsForbidden(err) {
		page.ReceiptsHidden = sentence(err.Error())
	} else if err != nil {
		return err
	}
	if page.MoreReceipts = max(0, len(page.Receipts.Items)-shownReceipts); page.MoreReceipts > 0 {
		page.Receipts.Items = page.Receipts.Items[:shownReceipts]
	}
	return s.show(v, page)
}

func (s *Server) refresh(v visit) error {
	if err := s.client.Retry(v.Context(), actions.Ref{Kind: actions.Broker, Namespace: v.PathValue("home"), Name: v.PathValue("name")}); err != nil {
		return err
	}
	return s.redirect(v, s.at(v.namespace, "brokers"), refreshed)
}
