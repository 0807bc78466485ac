package actions

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// A Marketplace is what one namespace may order, as far as the caller is allowed to see.
type Marketplace struct {
	Namespace string `json:"namespace"`
	// Classes are sorted by name. Each has at least one plan that can be ordered.
	Classes []ClassInfo `json:"classes"`
	// Caveats are warnings about what could not be read, and what is therefore uncertain.
	Caveats []string `json:"caveats,omitempty"`

	listing catalog.Listing
	labels  namespaceLabels
}

// A ClassInfo is a class with the plans that one namespace may order.
type ClassInfo struct {
	v1.CatalogEntry  `json:",inline"`
	Broker           v1.Reference `json:"broker"`
	DisplayName      string       `json:"displayName,omitempty"`
	Description      string       `json:"description,omitempty"`
	Tags             []string     `json:"tags,omitempty"`
	DocumentationURL string       `json:"documentationURL,omitempty"`
	// Plans come cheapest first.
	Plans []PlanInfo `json:"plans"`

	Object *v1.ServiceClass `json:"-"`
}

// A PlanInfo is a plan, with the defaults and the quota that one namespace gets.
type PlanInfo struct {
	v1.CatalogEntry `json:",inline"`
	Description     string   `json:"description,omitempty"`
	Bullets         []string `json:"bullets,omitempty"`
	Free            bool     `json:"free"`
	Prices          []Price  `json:"prices,omitempty"`
	// Default means that an order which names no plan gets this one.
	Default           bool                  `json:"default,omitempty"`
	DefaultParameters *runtime.RawExtension `json:"defaultParameters,omitempty"`
	// Quota is nil where there is no limit.
	Quota *Quota `json:"quota,omitempty"`
	// Unconfirmed means that the plan's availability, defaults and quota depend on labels that the caller cannot read.
	Unconfirmed bool `json:"unconfirmed,omitempty"`

	Object *v1.ServicePlan `json:"-"`
}

// A Quota limits a namespace's services, across all the plans that one rule of spec.offers covers.
type Quota struct {
	Limit int `json:"limit"`
	Left  int `json:"left"`
	// AtMost means that some instances or receipts could not be counted, so fewer may be left.
	AtMost bool `json:"atMost,omitempty"`
}

// DescribePlan returns a plan's catalog data, without any namespace's defaults or quota.
func DescribePlan(plan *v1.ServicePlan) PlanInfo {
	p := PlanInfo{CatalogEntry: plan.Spec.CatalogEntry, Description: plan.Spec.Description, Free: plan.Spec.Free, Prices: Prices(plan.Spec), Object: plan}
	for _, raw := range rawjson.List(membersOf(plan.Spec.Metadata)["bullets"]) {
		if bullet := rawjson.Scalar(raw); bullet != "" {
			p.Bullets = append(p.Bullets, bullet)
		}
	}
	return p
}

// Marketplace returns what a namespace may order. It needs only the right to read the global classes and plans. Anything
// else that it cannot read becomes a caveat.
func (c *Client) Marketplace(ctx context.Context, namespace string) (*Marketplace, error) {
	m := &Marketplace{Namespace: namespace, Classes: []ClassInfo{}, labels: namespaceLabels{labels: map[string]string{corev1.LabelMetadataName: namespace}}}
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
	slices.SortFunc(m.Classes, func(a, b ClassInfo) int {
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

func (m *Marketplace) describe(class *v1.ServiceClass) ClassInfo {
	metadata := membersOf(class.Spec.Metadata)
	c := ClassInfo{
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
	slices.SortFunc(c.Plans, func(a, b PlanInfo) int { return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Name, b.Name)) })
	return c
}

// countQuotas subtracts the namespace's services from each quota.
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

// Class finds a class by its name or id, as the controller would. The result may have no plans.
func (m *Marketplace) Class(ref string, broker *v1.Reference) (ClassInfo, error) {
	class, err := m.listing.Class(ref, broker)
	if err != nil {
		return ClassInfo{}, err
	}
	if i := slices.IndexFunc(m.Classes, func(c ClassInfo) bool { return c.Object == class }); i >= 0 {
		return m.Classes[i], nil
	}
	return m.describe(class), nil
}

// Plan finds an available plan by its name or id. An empty name picks the default plan, or the only one.
func (m *Marketplace) Plan(class ClassInfo, ref string) (PlanInfo, error) {
	plan, err := m.listing.Plan(class.Object, ref)
	if err != nil {
		return PlanInfo{}, err
	}
	return class.Plans[slices.IndexFunc(class.Plans, func(p PlanInfo) bool { return p.Object == plan })], nil
}

// Search returns the classes in whose names, descriptions, tags and plans every word of a query occurs.
func (m *Marketplace) Search(query string) []ClassInfo {
	return slices.DeleteFunc(slices.Clone(m.Classes), func(c ClassInfo) bool {
		texts := append([]string{c.Name, c.DisplayName, c.Description, c.Broker.Name}, c.Tags...)
		for _, p := range c.Plans {
			texts = append(texts, p.Name, p.Description)
		}
		all := strings.ToLower(strings.Join(texts, " "))
		return slices.ContainsFunc(strings.Fields(strings.ToLower(query)), func(word string) bool { return !strings.Contains(all, word) })
	})
}

// ClassDetails is the display metadata that a broker gives for a class. None of it is validated.
type ClassDetails struct{ Title, Provider, LongDescription, ImageURL, SupportURL string }

// Details reads the class's metadata. The title is never empty.
func (c ClassInfo) Details() ClassDetails {
	m := membersOf(c.Object.Spec.Metadata)
	return ClassDetails{
		Title: cmp.Or(c.DisplayName, c.Name, c.ID), Provider: rawjson.Scalar(m["providerDisplayName"]),
		LongDescription: rawjson.Scalar(m["longDescription"]), ImageURL: rawjson.Scalar(m["imageUrl"]), SupportURL: rawjson.Scalar(m["supportUrl"]),
	}
}

// Title is the plan's name for display.
func (p PlanInfo) Title() string {
	return cmp.Or(rawjson.Scalar(membersOf(p.Object.Spec.Metadata)["displayName"]), p.Name, p.ID)
}
