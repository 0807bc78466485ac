package actions

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// A Marketplace is what one namespace may order, as far as the caller's rights can tell.
type Marketplace struct {
	Namespace string `json:"namespace"`
	// Classes are in the order of their names. Each has a plan on offer.
	Classes []ClassOffer `json:"classes"`
	// Caveats say what could not be read, and what is therefore in doubt.
	Caveats []string `json:"caveats,omitempty"`

	listing catalog.Listing
	labels  namespaceLabels
}

// A ClassOffer is a class with its plans on offer.
type ClassOffer struct {
	v1.CatalogEntry  `json:",inline"`
	Broker           v1.Reference `json:"broker"`
	DisplayName      string       `json:"displayName,omitempty"`
	Description      string       `json:"description,omitempty"`
	Tags             []string     `json:"tags,omitempty"`
	DocumentationURL string       `json:"documentationURL,omitempty"`
	// Plans come cheapest first.
	Plans []PlanOffer `json:"plans"`

	Object *v1.ServiceClass `json:"-"`
}

// A PlanOffer is a plan, on the terms that one namespace gets.
type PlanOffer struct {
	v1.CatalogEntry `json:",inline"`
	Description     string   `json:"description,omitempty"`
	Bullets         []string `json:"bullets,omitempty"`
	Free            bool     `json:"free"`
	Prices          []Price  `json:"prices,omitempty"`
	// Default says that an order which names no plan gets this one.
	Default           bool                  `json:"default,omitempty"`
	DefaultParameters *runtime.RawExtension `json:"defaultParameters,omitempty"`
	// Quota is nil where there is no limit.
	Quota *Quota `json:"quota,omitempty"`
	// Unconfirmed says that the offer and its terms depend on labels that the caller cannot read.
	Unconfirmed bool `json:"unconfirmed,omitempty"`

	Object *v1.ServicePlan `json:"-"`
}

// A Quota limits a namespace's services, over all the plans that one rule decides.
type Quota struct {
	Limit int `json:"limit"`
	Left  int `json:"left"`
	// AtMost says that instances or receipts could not be counted, so that fewer may be left.
	AtMost bool `json:"atMost,omitempty"`
}

// DescribePlan returns what a plan says of itself, with no namespace's terms.
func DescribePlan(plan *v1.ServicePlan) PlanOffer {
	p := PlanOffer{CatalogEntry: plan.Spec.CatalogEntry, Description: plan.Spec.Description, Free: plan.Spec.Free, Prices: Prices(plan.Spec), Object: plan}
	for _, raw := range rawjson.List(membersOf(plan.Spec.Metadata)["bullets"]) {
		if bullet := rawjson.Scalar(raw); bullet != "" {
			p.Bullets = append(p.Bullets, bullet)
		}
	}
	return p
}

// Price sums up what the plan costs. A listed price beats the flag free, which is true by default.
func (p PlanOffer) Price() string {
	var charges []string
	for _, price := range p.Prices {
		if price.Amount > 0 {
			charges = append(charges, price.String())
		}
	}
	switch {
	case len(charges) > 0:
		return strings.Join(charges, " + ")
	case p.Free || len(p.Prices) > 0:
		return "free"
	}
	return "paid"
}

// rank orders plans by their monthly price, and puts those with none listed last.
func (p PlanOffer) rank() (rank float64) {
	if !p.Free && len(p.Prices) == 0 {
		return 1e30
	}
	for _, price := range p.Prices {
		if monthly, ok := price.Monthly(); ok {
			rank += monthly
		} else if price.Amount > 0 {
			rank += 1e-9
		}
	}
	return rank
}

// Marketplace returns what a namespace may order. It needs only the right to read the global
// classes and plans, and says in its caveats what more it could not read.
func (c *Client) Marketplace(ctx context.Context, namespace string) (*Marketplace, error) {
	m := &Marketplace{Namespace: namespace, Classes: []ClassOffer{}, labels: namespaceLabels{labels: map[string]string{corev1.LabelMetadataName: namespace}}}
	var err error
	if m.listing, m.Caveats, err = c.readableListing(ctx, namespace); err != nil {
		return nil, err
	}
	var own corev1.Namespace
	switch err := c.api.Get(ctx, types.NamespacedName{Name: namespace}, &own); {
	case err == nil:
		m.labels = namespaceLabels{labels: own.Labels, known: true}
	case apierrors.IsNotFound(err):
		return nil, c.noNamespace(ctx, err, namespace)
	case !apierrors.IsForbidden(err):
		return nil, explain(err, "read namespace "+namespace, "an operator")
	}
	m.listing.Offer = m.labels.possibleOffer

	var limited, unconfirmed bool
	for _, class := range m.listing.Classes {
		if offer := m.describe(class); !class.Status.Removed && len(offer.Plans) > 0 {
			m.Classes = append(m.Classes, offer)
			for _, plan := range offer.Plans {
				limited, unconfirmed = limited || plan.Quota != nil, unconfirmed || plan.Unconfirmed
			}
		}
	}
	slices.SortFunc(m.Classes, func(a, b ClassOffer) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)), cmp.Compare(a.Broker.Name, b.Broker.Name), cmp.Compare(a.ID, b.ID))
	})
	if unconfirmed {
		m.Caveats = append(m.Caveats, "you may not read the labels of namespace "+namespace+", so the offers that depend on them are unconfirmed")
	}
	if limited {
		err = c.countQuotas(ctx, m)
	}
	return m, err
}

// offer applies a plan's rules. Without the namespace's labels it may have to answer for every
// set of them: then the plan is on offer if it could be, on no known terms.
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

func (m *Marketplace) describe(class *v1.ServiceClass) ClassOffer {
	metadata := membersOf(class.Spec.Metadata)
	c := ClassOffer{
		CatalogEntry: class.Spec.CatalogEntry, Broker: v1.Reference{Namespace: class.Namespace, Name: class.Spec.Broker},
		DisplayName: rawjson.Scalar(metadata["displayName"]), DocumentationURL: rawjson.Scalar(metadata["documentationUrl"]),
		Description: class.Spec.Description, Tags: class.Spec.Tags, Object: class,
	}
	unnamed, _ := m.listing.Plan(class, "") // It is nil where there is no default.
	for _, plan := range m.listing.Orderable(class) {
		p := DescribePlan(plan)
		offer, _, sure := m.labels.offer(plan)
		p.Default, p.DefaultParameters, p.Unconfirmed = offer.Default && plan == unnamed, offer.DefaultParameters, !sure
		if limit := offer.MaxInstances; limit != nil {
			p.Quota = &Quota{Limit: int(*limit), Left: int(*limit)}
		}
		c.Plans = append(c.Plans, p)
	}
	slices.SortFunc(c.Plans, func(a, b PlanOffer) int { return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Name, b.Name)) })
	return c
}

// A planKey identifies a plan across brokers.
type planKey struct {
	broker          record.Name
	classID, planID string
}

// countQuotas takes the namespace's services off each quota.
func (c *Client) countQuotas(ctx context.Context, m *Marketplace) error {
	var instances v1.ServiceInstanceList
	instancesErr := explain(c.api.List(ctx, &instances, client.InNamespace(m.Namespace)), "list instances", "an operator")
	receipts, receiptsErr := c.Receipts(ctx, m.Namespace)
	for _, err := range []error{instancesErr, receiptsErr} {
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	complete := instancesErr == nil && receiptsErr == nil
	type ruleKey struct {
		broker record.Name
		rule   int32
	}
	ruleOf, unsure := map[planKey]ruleKey{}, map[planKey]bool{}
	for _, class := range m.listing.Classes {
		for _, plan := range m.listing.Plans(class) {
			offer, ok, sure := m.labels.offer(plan)
			if key := keyOfPlan(plan); !sure {
				unsure[key] = true
			} else if ok {
				ruleOf[key] = ruleKey{key.broker, offer.Rule}
			}
		}
	}
	used := map[ruleKey]int{}
	for _, uses := range rules.NamespaceUsage(instances.Items, receipts.Items) {
		var counted []ruleKey
		for _, use := range uses {
			plan := planKey{use.Broker, use.Class.ID, use.Plan.ID}
			complete = complete && !unsure[plan]
			if rule, ok := ruleOf[plan]; ok && !slices.Contains(counted, rule) {
				used[rule]++
				counted = append(counted, rule)
			}
		}
	}
	for _, class := range m.Classes {
		for _, plan := range class.Plans {
			if q := plan.Quota; q != nil {
				q.Left = max(0, q.Limit-used[ruleOf[keyOfPlan(plan.Object)]])
				q.AtMost = !complete && q.Left > 0
			}
		}
	}
	return nil
}

func keyOfPlan(plan *v1.ServicePlan) planKey {
	return planKey{record.Name{Namespace: plan.Namespace, Name: plan.Spec.Broker}, plan.Spec.Class.ID, plan.Spec.ID}
}

// Class finds a class by its name or id, as the controller would. It may have no plan on offer.
func (m *Marketplace) Class(ref string, broker *v1.Reference) (ClassOffer, error) {
	class, err := m.listing.Class(ref, broker)
	if err != nil {
		return ClassOffer{}, err
	}
	if i := slices.IndexFunc(m.Classes, func(c ClassOffer) bool { return c.Object == class }); i >= 0 {
		return m.Classes[i], nil
	}
	return m.describe(class), nil
}

// Plan finds a plan on offer by its name or id. The empty name picks the default, or the only one.
func (m *Marketplace) Plan(class ClassOffer, ref string) (PlanOffer, error) {
	plan, err := m.listing.Plan(class.Object, ref)
	if err != nil {
		return PlanOffer{}, err
	}
	return class.Plans[slices.IndexFunc(class.Plans, func(p PlanOffer) bool { return p.Object == plan })], nil
}

// Search returns the classes in whose names, descriptions, tags and plans every word of a query occurs.
func (m *Marketplace) Search(query string) []ClassOffer {
	return slices.DeleteFunc(slices.Clone(m.Classes), func(c ClassOffer) bool {
		texts := append([]string{c.Name, c.DisplayName, c.Description, c.Broker.Name}, c.Tags...)
		for _, p := range c.Plans {
			texts = append(texts, p.Name, p.Description)
		}
		all := strings.ToLower(strings.Join(texts, " "))
		return slices.ContainsFunc(strings.Fields(strings.ToLower(query)), func(word string) bool { return !strings.Contains(all, word) })
	})
}
