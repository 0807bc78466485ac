package actions

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// Offers are what a namespace may order once some manifests are applied. The namespace need not exist.
type Offers struct {
	catalog.Listing
	Caveats []string
}

// Offers reads the cluster's catalog. The labels are those of the namespace's manifest, or nil if it has none.
func (c *Client) Offers(ctx context.Context, namespace string, labels map[string]string) (Offers, error) {
	listing, caveats, err := c.readableListing(ctx, namespace)
	if err != nil {
		return Offers{}, err
	}
	var own corev1.Namespace
	switch err := c.api.Get(ctx, types.NamespacedName{Name: namespace}, &own); {
	case err == nil:
		// Every namespace has the label for its name, so the map is there.
		maps.Copy(own.Labels, labels)
		labels = own.Labels
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return Offers{}, explain(err, "read namespace "+namespace, "an operator")
	}
	offers := offersTo(listing, namespace, labels)
	offers.Caveats = append(caveats, offers.Caveats...)
	return offers, nil
}

// OffersIn is [Client.Offers] for a catalog that is at hand.
func OffersIn(entries catalog.Entries, globalNamespace, namespace string, labels map[string]string) Offers {
	return offersTo(catalog.Listing{
		Classes: slices.DeleteFunc(slices.Clone(entries.Classes), func(class *v1.ServiceClass) bool {
			return class.Namespace != globalNamespace && class.Namespace != namespace
		}),
		Plans: func(class *v1.ServiceClass) (plans []*v1.ServicePlan) {
			for _, plan := range entries.Plans {
				if plan.Namespace == class.Namespace && plan.Spec.Broker == class.Spec.Broker && plan.Spec.Class.ID == class.Spec.ID {
					plans = append(plans, plan)
				}
			}
			return plans
		},
	}, namespace, labels)
}

func offersTo(listing catalog.Listing, namespace string, labels map[string]string) Offers {
	ns := namespaceLabels{labels: map[string]string{corev1.LabelMetadataName: namespace}, known: labels != nil}
	maps.Copy(ns.labels, labels)
	listing.Offer = ns.possibleOffer
	offers := Offers{Listing: listing}
	unsure := func(plan *v1.ServicePlan) bool {
		_, _, sure := ns.offer(plan)
		return !sure
	}
	if !ns.known && slices.ContainsFunc(listing.Classes, func(class *v1.ServiceClass) bool { return slices.ContainsFunc(listing.Plans(class), unsure) }) {
		offers.Caveats = []string{"some offers and defaults depend on the labels of namespace " + namespace + ", which are not known; add its manifest to the files"}
	}
	return offers
}

// namespaceLabels are what the rules in a broker's spec.offers select by.
type namespaceLabels struct {
	labels map[string]string
	// known is false if the labels could not be read. They then hold only the label for the namespace's name.
	known bool
}

// possibleOffer is offer in the form that [catalog.Listing] takes.
func (n namespaceLabels) possibleOffer(plan *v1.ServicePlan) (v1.PlanOffer, bool) {
	offer, ok, _ := n.offer(plan)
	return offer, ok
}

// offer applies a plan's offer rules to the namespace. If the result depends on labels that are not known, sure is false,
// the offer is empty, and ok reports whether some set of labels would allow the plan.
func (n namespaceLabels) offer(plan *v1.ServicePlan) (offer v1.PlanOffer, ok, sure bool) {
	known, sure, possible := plan.Status, true, false
	known.Offers = nil
	for _, rule := range plan.Status.Offers {
		if n.known || selectsByNameOnly(rule.NamespaceSelector) {
			known.Offers = append(known.Offers, rule)
			continue
		}
		if decided, ok := catalog.OfferTo(known, n.labels); ok || decided.Exclude {
			break
		}
		sure, possible = false, possible || !rule.Exclude
	}
	if offer, ok = catalog.OfferTo(known, n.labels); sure {
		return offer, ok, true
	}
	return v1.PlanOffer{}, ok || possible, false
}

func selectsByNameOnly(s *metav1.LabelSelector) bool {
	if s == nil {
		return true
	}
	for key := range s.MatchLabels {
		if key != corev1.LabelMetadataName {
			return false
		}
	}
	return !slices.ContainsFunc(s.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool { return e.Key != corev1.LabelMetadataName })
}
