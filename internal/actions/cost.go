package actions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
)

// Costs are monthly list prices. Currencies are never converted.
type Costs struct {
	// Items are sorted by namespace, class and plan.
	Items []CostLine `json:"items"`
	// Totals has an amount for each currency.
	Totals  []Amount `json:"totals"`
	Caveats []string `json:"caveats,omitempty"`
}

// An Amount is a monthly sum. Its currency is empty if the broker names none.
type Amount struct {
	Monthly  float64 `json:"monthly"`
	Currency string  `json:"currency,omitempty"`
}

// A CostLine is one namespace's services of one plan. A plan that charges in two currencies has two lines.
type CostLine struct {
	Namespace string          `json:"namespace"`
	Broker    v1.Reference    `json:"broker"`
	Class     v1.CatalogEntry `json:"class"`
	Plan      v1.CatalogEntry `json:"plan"`
	// Services counts those that exist at the broker, or may exist. Retained counts those of them that have only a receipt.
	Services int `json:"services"`
	Retained int `json:"retained"`
	// Each is the price of one service, and Monthly that of all. Both are nil if the plan lists no time-based price.
	Each     *float64 `json:"each"`
	Monthly  *float64 `json:"monthly"`
	Currency string   `json:"currency,omitempty"`
	// OtherCharges depend on usage or are paid once, so they are not in any total.
	OtherCharges []Price `json:"otherCharges,omitempty"`
}

type costTally map[costKey]*CostLine

type costKey struct {
	namespace string
	plan      planKey
}

func (t costTally) add(namespace string, broker record.Name, class, plan v1.CatalogEntry) *CostLine {
	key := costKey{namespace, planKey{broker, class.ID, plan.ID}}
	if t[key] == nil {
		t[key] = &CostLine{Namespace: namespace, Broker: v1.Reference{Namespace: broker.Namespace, Name: broker.Name}, Class: class, Plan: plan}
	}
	t[key].Services++
	return t[key]
}

// Costs prices the services of a namespace, or of all namespaces if the name is empty. Retained and abandoned services
// count, because a broker keeps billing for them.
func (c *Client) Costs(ctx context.Context, namespace, selector string) (Costs, error) {
	costs := Costs{Items: []CostLine{}}
	tally, err := c.tallyServices(ctx, namespace, selector, &costs.Caveats)
	if err == nil && len(tally) == 0 {
		err = c.CheckNamespace(ctx, namespace)
	}
	if err != nil {
		return Costs{}, err
	}
	plans, read := map[planKey]*v1.ServicePlan{}, map[string]bool{}
	for key, line := range tally {
		if from := line.Broker.Namespace; !read[from] {
			read[from] = true
			listing, err := c.listingIn(ctx, from)
			if err != nil {
				return Costs{}, err
			}
			for _, class := range listing.Classes {
				for _, plan := range listing.Plans(class) {
					plans[keyOfPlan(plan)] = plan
				}
			}
		}
		costs.Items = append(costs.Items, priceLines(*line, plans[key.plan])...)
	}
	slices.SortFunc(costs.Items, func(a, b CostLine) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Class.Name, b.Class.Name), cmp.Compare(a.Plan.Name, b.Plan.Name),
			cmp.Compare(a.Broker.Name, b.Broker.Name), cmp.Compare(a.Plan.ID, b.Plan.ID), cmp.Compare(a.Currency, b.Currency))
	})
	costs.Totals = Total(costs.Items)
	unpriced := 0
	for _, line := range costs.Items {
		if line.Monthly == nil {
			unpriced += line.Services
		}
	}
	if unpriced > 0 {
		costs.Caveats = append(costs.Caveats, fmt.Sprintf("no monthly price is listed for %d of the services, so the total leaves them out", unpriced))
	}
	return costs, nil
}

func (c *Client) tallyServices(ctx context.Context, namespace, selector string, caveats *[]string) (costTally, error) {
	instances, err := c.Instances(ctx, namespace, selector)
	if err != nil {
		return nil, err
	}
	tally, held := costTally{}, map[string]bool{}
	for _, instance := range instances {
		rec, ok := record.Of(instance)
		if !ok && record.Unreadable(instance) {
			*caveats = append(*caveats, RefOf(instance).String()+" is left out, since its record cannot be read")
		}
		for i := range rec.Resources {
			if r := &rec.Resources[i]; r.State == record.Exists || r.State == record.MayExist {
				tally.add(instance.Namespace, rec.Broker, rec.Service, rec.Plan)
				held[rec.ID(r)] = true
				break
			}
		}
	}
	if selector != "" {
		return tally, nil // A receipt does not keep its instance's labels.
	}
	receipts, err := c.Receipts(ctx, namespace)
	if apierrors.IsForbidden(err) {
		*caveats = append(*caveats, "you may not read receipts, so services that were retained or abandoned are left out")
		return tally, nil
	}
	for _, unreadable := range receipts.Unreadable {
		*caveats = append(*caveats, unreadable.Error())
	}
	for _, r := range receipts.Items {
		if !held[r.ID] {
			tally.add(r.Instance.Namespace, record.Name(r.Broker), r.Class, r.Plan).Retained++
		}
	}
	return tally, err
}

// priceLines returns one line for each of a plan's currencies. plan is nil if it has left the catalog.
func priceLines(line CostLine, plan *v1.ServicePlan) (lines []CostLine) {
	if plan == nil {
		return []CostLine{line}
	}
	line.Class, line.Plan = plan.Spec.Class, plan.Spec.CatalogEntry
	info, each := DescribePlan(plan), map[string]float64{}
	for _, price := range info.Prices {
		if monthly, ok := price.Monthly(); ok {
			each[price.Currency] += monthly
		} else if price.Amount > 0 {
			line.OtherCharges = append(line.OtherCharges, price)
		}
	}
	if len(each) == 0 {
		if info.Price() == "free" {
			line.Each, line.Monthly = new(0.0), new(0.0)
		}
		return []CostLine{line}
	}
	for _, currency := range slices.Sorted(maps.Keys(each)) {
		line.Currency, line.Each, line.Monthly = currency, new(toCents(each[currency])), new(toCents(each[currency]*float64(line.Services)))
		lines = append(lines, line)
		line.OtherCharges = nil
	}
	return lines
}

// Total sums lines by currency. Free lines have no currency, and are left out.
func Total(lines []CostLine) []Amount {
	sums := map[string]float64{}
	for _, line := range lines {
		if line.Monthly != nil && *line.Monthly > 0 {
			sums[line.Currency] += *line.Monthly
		}
	}
	totals := []Amount{}
	for _, currency := range slices.Sorted(maps.Keys(sums)) {
		totals = append(totals, Amount{toCents(sums[currency]), currency})
	}
	return totals
}

func toCents(amount float64) float64 { return math.Round(amount*100) / 100 }
