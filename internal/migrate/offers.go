package migrate

import (
	"errors"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// filter gathers the restrictions on classes, or on plans.
type filter struct {
	// only lists the allowed values, and is nil if all are allowed. byName is true if they are names and not ids.
	only   []string
	byName bool
	except []string
}

// add adds a requirement. It reports false if an offer rule cannot express it: a rule cannot require both a name and an id.
func (f *filter) add(op selection.Operator, values []string, byName bool) bool {
	switch op {
	case selection.NotEquals, selection.NotIn:
		f.except = append(f.except, values...)
	case selection.Equals, selection.DoubleEquals, selection.In:
		if f.only == nil {
			f.only, f.byName = values, byName
		}
		f.only = slices.DeleteFunc(f.only, func(value string) bool { return !slices.Contains(values, value) })
		return f.byName == byName
	default:
		return op == selection.Exists
	}
	return true
}

func (f *filter) none() bool { return f.only != nil && len(f.only) == 0 }

// restrictions are label selectors over the properties of classes and plans, all of which must hold.
type restrictions struct {
	classes, plans filter
	noFree, noPaid bool
}

// offers turns restrictions into offer rules that exclude, followed by one that admits. A restriction that it cannot
// convert is an error, since leaving it out would offer more than before.
func (c *converter) offers(spec oldBrokerSpec, namespace string) []v1.Offer {
	from := spec.CatalogRestrictions
	if len(from.ServiceClass)+len(from.ServicePlan) == 0 {
		return nil
	}
	var r restrictions
	for _, list := range []struct {
		kind, field string
		selectors   []string
	}{{classKind, "serviceClass", from.ServiceClass}, {planKind, "servicePlan", from.ServicePlan}} {
		for i, selector := range list.selectors {
			requirements, err := labels.ParseToRequirements(selector)
			if err != nil || slices.ContainsFunc(requirements, func(q labels.Requirement) bool { return !r.add(q, list.kind, namespace, c.entries) }) {
				c.fail("spec.catalogRestrictions."+list.field+"."+strconv.Itoa(i), "%q cannot be converted; take it out, and write the rule in spec.offers", selector)
			}
		}
	}
	exclude := v1.OfferTerms{Exclude: true}
	if r.classes.none() || r.plans.none() || r.noFree && r.noPaid {
		c.note("spec.catalogRestrictions", "no plan can meet them all, so nothing is offered")
		return []v1.Offer{{OfferTerms: exclude}}
	}
	var offers []v1.Offer
	if r.classes.except != nil {
		offers = append(offers, v1.Offer{Classes: r.classes.except, OfferTerms: exclude})
	}
	if r.plans.except != nil {
		offers = append(offers, v1.Offer{Plans: r.plans.except, OfferTerms: exclude})
	}
	admit := v1.Offer{Classes: r.classes.only, Plans: r.plans.only}
	if r.noFree || r.noPaid {
		admit.Free = new(r.noPaid)
	}
	if admit.Classes == nil {
		admit.Classes = []string{"*"}
	}
	return append(offers, admit)
}

func (r *restrictions) add(q labels.Requirement, kind, namespace string, known entries) bool {
	values, key := slices.Sorted(slices.Values(q.ValuesUnsorted())), q.Key()
	switch {
	case kind == planKind && key == "spec.free":
		r.noFree = r.noFree || !q.Matches(labels.Set{key: "true"})
		r.noPaid = r.noPaid || !q.Matches(labels.Set{key: "false"})
		return true
	case kind == planKind && (key == "spec.serviceClass.name" || key == "spec.clusterServiceClass.name"):
		kind, key = classKind, "name"
	case key != "name" && key != "spec.externalName" && key != "spec.externalID":
		return false
	}
	for i := 0; key == "name" && i < len(values); i++ {
		var ok bool
		if values[i], ok = known.id(entryKey{kind, namespace, values[i]}); !ok {
			return false
		}
	}
	target := &r.classes
	if kind == planKind {
		target = &r.plans
	}
	return target.add(q.Operator(), values, key == "spec.externalName")
}

// Offers converts a broker's restrictions on classes and plans, as svcat takes them, to offer rules.
func Offers(classes, plans []string) ([]v1.Offer, error) {
	var c converter
	var spec oldBrokerSpec
	spec.CatalogRestrictions.ServiceClass, spec.CatalogRestrictions.ServicePlan = classes, plans
	offers := c.offers(spec, "")
	if len(c.remarks) > 0 {
		return nil, errors.New("restrictions: " + c.remarks[0].text)
	}
	return offers, nil
}
