package catalog

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

func offerRules(t *testing.T, text string) (rules []v1.Offer) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &rules); err != nil {
		t.Fatal(err)
	}
	return rules
}

func offerPlan(name string, free bool) v1.ServicePlanSpec {
	return v1.ServicePlanSpec{
		Class: v1.CatalogEntry{ID: "c-1", Name: "postgresql"}, CatalogEntry: v1.CatalogEntry{ID: "id-" + name, Name: name}, Free: free,
	}
}

func TestTheFirstMatchingRuleDecides(t *testing.T) {
	const withheld = -1
	for _, test := range []struct {
		name, rules string
		want        int32
	}{
		{"no rules", `[]`, 0},
		{"no rule matches", `[{classes: [redis]}]`, withheld},
		{"by a glob on the name", `[{classes: [redis]}, {classes: ["postgres*"]}]`, 1},
		{"by id", `[{classes: [c-1], plans: [id-small]}]`, 0},
		{"all filters must match", `[{classes: [postgresql], plans: [large]}, {plans: [small], free: false}, {free: true}]`, 2},
		{"an exclusion comes first", `[{plans: [small], exclude: true}, {}]`, withheld},
		{"an exclusion comes late", `[{}, {plans: [small], exclude: true}]`, 0},
		{"by namespace", `[{namespaceSelector: {matchLabels: {tier: prod}}, exclude: true}, {namespaceSelector: {matchLabels: {tier: dev}}}]`, 1},
		{"another namespace", `[{namespaceSelector: {matchLabels: {tier: prod}}}]`, withheld},
		{"an empty selector", `[{namespaceSelector: {}}]`, 0},
		{"a bad selector lets no wider rule decide", `[{namespaceSelector: {matchExpressions: [{key: a, operator: Near}]}}, {}]`, withheld},
	} {
		offer, ok := OfferTo(Offers(offerRules(t, test.rules), offerPlan("small", true)), map[string]string{"tier": "dev"})
		if !ok {
			offer.Rule = withheld
		}
		if offer.Rule != test.want {
			t.Errorf("%s: rule %d decides, want %d", test.name, offer.Rule, test.want)
		}
	}
}

func TestAQuotaCoversThePlansThatItsRuleDecides(t *testing.T) {
	quota := Quota{Rules: offerRules(t, `[{plans: [tiny]}, {free: true, maxInstances: 1}, {}]`), Offer: v1.PlanOffer{Rule: 1}}
	for name, want := range map[string]bool{"tiny": false, "small": true, "medium": true, "paid": false} {
		if got := quota.Covers(offerPlan(name, name != "paid")); got != want {
			t.Errorf("covers %s = %t, want %t", name, got, want)
		}
	}
}

func TestRulesThatCannotBeMeantAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`[{defaultPlan: small}]`:                                               "",
		`[{defaultPlan: id-small}]`:                                            "",
		`[{defaultPlan: smal}]`:                                                "offers[0].defaultPlan",
		`[{plans: [small]}, {defaultPlan: small}]`:                             "offers[1].defaultPlan",
		`[{namespaceSelector: {matchLabels: {"": a}}}]`:                        "offers[0].namespaceSelector",
		`[{defaultParameters: {a: ` + strings.Repeat("x", MaxDefaults) + `}}]`: "offers[0].defaultParameters",
	} {
		rules := offerRules(t, text)
		err := CheckOffers(rules, Entries{Plans: []*v1.ServicePlan{{Spec: offerPlan("small", true)}}}.Published(rules).Plans)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: error = %v, want %q", text, err, want)
		}
	}
}
