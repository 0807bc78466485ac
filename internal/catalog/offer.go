package catalog

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// Offers returns the part of a plan's status that says who may order it under a broker's rules.
func Offers(rules []v1.Offer, plan v1.ServicePlanSpec) v1.ServicePlanStatus {
	status := v1.ServicePlanStatus{Restricted: len(rules) > 0}
	for i, rule := range rules {
		if !matchEntry(rule.Classes, plan.Class) || !matchEntry(rule.Plans, plan.CatalogEntry) || rule.Free != nil && *rule.Free != plan.Free {
			continue
		}
		offer := v1.PlanOffer{Rule: int32(i), Default: rule.DefaultPlan == plan.Name || rule.DefaultPlan == plan.ID, OfferTerms: rule.OfferTerms}
		if status.Offers = append(status.Offers, offer); rule.NamespaceSelector == nil {
			break
		}
	}
	return status
}

func matchEntry(patterns []string, entry v1.CatalogEntry) bool {
	return len(patterns) == 0 || MatchAny(patterns, entry.Name) || MatchAny(patterns, entry.ID)
}

// OfferTo returns the rule under which a namespace may order a plan, or false if it may not.
func OfferTo(plan v1.ServicePlanStatus, namespaceLabels map[string]string) (v1.PlanOffer, bool) {
	for _, offer := range plan.Offers {
		if offer.NamespaceSelector != nil {
			selector, err := metav1.LabelSelectorAsSelector(offer.NamespaceSelector)
			if err != nil {
				// Skipping an invalid rule could let a later, more permissive rule decide.
				return v1.PlanOffer{}, false
			}
			if !selector.Matches(labels.Set(namespaceLabels)) {
				continue
			}
		}
		return offer, !offer.Exclude
	}
	return v1.PlanOffer{}, !plan.Restricted
}

// Published returns the entries that are not removed, with each plan's status computed from the rules.
func (e Entries) Published(rules []v1.Offer) Entries {
	published := Entries{Classes: slices.DeleteFunc(slices.Clone(e.Classes), func(c *v1.ServiceClass) bool { return c.Status.Removed })}
	for _, plan := range plansInCatalog(e.Plans) {
		published.Plans = append(published.Plans, &v1.ServicePlan{ObjectMeta: plan.ObjectMeta, Spec: plan.Spec, Status: Offers(rules, plan.Spec)})
	}
	return published
}

// PublishedBy returns the entries that are not removed, with all that a broker's spec puts in each plan's status.
func (e Entries) PublishedBy(broker v1.ServiceBrokerSpec) Entries {
	published := e.Published(broker.Offers)
	// The default is left out, so that plans which an earlier release stored need no write.
	if broker.SchemaValidation == v1.SchemaValidationWarn {
		for _, plan := range published.Plans {
			plan.Status.SchemaValidation = v1.SchemaValidationWarn
		}
	}
	return published
}

// CheckOffers returns an error for the first rule that is invalid, given the published plans.
func CheckOffers(rules []v1.Offer, plans []*v1.ServicePlan) error {
	for i, rule := range rules {
		if _, err := metav1.LabelSelectorAsSelector(rule.NamespaceSelector); err != nil {
			return fmt.Errorf("spec.offers[%d].namespaceSelector is not valid, so its plans are offered to nobody: %w", i, err)
		}
		if p := rule.DefaultParameters; p != nil && len(p.Raw) > MaxDefaults {
			return fmt.Errorf("spec.offers[%d].defaultParameters take more than %d KiB, so its plans cannot be ordered; shorten them", i, MaxDefaults>>10)
		}
		isDefault := func(p *v1.ServicePlan) bool {
			return slices.ContainsFunc(p.Status.Offers, func(o v1.PlanOffer) bool { return int(o.Rule) == i && o.Default })
		}
		if rule.DefaultPlan != "" && !slices.ContainsFunc(plans, isDefault) {
			return fmt.Errorf("spec.offers[%d].defaultPlan is %s, which is none of the plans that the rule decides; correct it, or the rules before it", i, quote(rule.DefaultPlan))
		}
	}
	return nil
}

// MaxDefaults bounds a rule's default parameters, which each instance's record repeats.
const MaxDefaults = 16 << 10

// A Quota is what one namespace may still order under one rule.
type Quota struct {
	Rules           []v1.Offer
	NamespaceLabels map[string]string
	Offer           v1.PlanOffer
}

// Covers reports whether a service of the plan counts towards the quota.
func (q Quota) Covers(plan v1.ServicePlanSpec) bool {
	offer, ok := OfferTo(Offers(q.Rules, plan), q.NamespaceLabels)
	return ok && offer.Rule == q.Offer.Rule
}

// offered reports whether the listing's namespace may order a plan, and under which rule.
func (l Listing) offered(plan *v1.ServicePlan) (v1.PlanOffer, bool) {
	if l.Offer == nil {
		return v1.PlanOffer{}, true
	}
	return l.Offer(plan)
}

// Orderable returns the plans of a class that the listing's namespace may order.
func (l Listing) Orderable(class *v1.ServiceClass) []*v1.ServicePlan {
	return l.offeredPlans(plansInCatalog(l.Plans(class)))
}

func (l Listing) offeredPlans(plans []*v1.ServicePlan) []*v1.ServicePlan {
	return slices.DeleteFunc(slices.Clone(plans), func(p *v1.ServicePlan) bool {
		_, ok := l.offered(p)
		return !ok
	})
}

// defaultPlan returns the default of the earliest rule that has one, or nil.
func (l Listing) defaultPlan(plans []*v1.ServicePlan) *v1.ServicePlan {
	var best *v1.ServicePlan
	var rule int32
	for _, plan := range plans {
		if offer, ok := l.offered(plan); ok && offer.Default && (best == nil || offer.Rule < rule) {
			best, rule = plan, offer.Rule
		}
	}
	return best
}
