package actions

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
)

// A Price is one charge of a plan, in one currency. Its text comes from the broker.
type Price struct {
	Amount float64 `json:"amount"`
	// Currency is in upper case, and empty if the broker names none.
	Currency string `json:"currency,omitempty"`
	// Unit is what the amount is charged for, such as MONTHLY or "1GB of messages".
	Unit string `json:"unit,omitempty"`
}

// Prices reads a plan's metadata.costs, and skips invalid entries. A charge in several currencies gives one price: in USD
// if that is listed, or else in the currency that sorts first.
func Prices(plan v1.ServicePlanSpec) []Price {
	var prices []Price
	for _, raw := range rawjson.List(membersOf(plan.Metadata)["costs"]) {
		var cost struct{ Amount, Currency, Unit json.RawMessage }
		if json.Unmarshal(raw, &cost) != nil {
			continue
		}
		var given map[string]json.RawMessage
		if json.Unmarshal(cost.Amount, &given) != nil {
			given = map[string]json.RawMessage{rawjson.Scalar(cost.Currency): cost.Amount}
		}
		amounts := map[string]float64{}
		for _, currency := range slices.Sorted(maps.Keys(given)) {
			// The comparisons also keep out NaN and infinity, which ParseFloat reads.
			if n, err := strconv.ParseFloat(strings.TrimSpace(rawjson.Scalar(given[currency])), 64); err == nil && n >= 0 && n < 1e15 {
				amounts[strings.ToUpper(currency)] = n
			}
		}
		if len(amounts) == 0 {
			continue
		}
		currency := "USD"
		if _, ok := amounts[currency]; !ok {
			currency = slices.Min(slices.Collect(maps.Keys(amounts)))
		}
		prices = append(prices, Price{amounts[currency], currency, strings.TrimSpace(rawjson.Scalar(cost.Unit))})
	}
	return prices
}

const hoursPerMonth = 730

var (
	periodsPerMonth = map[string]float64{"hour": hoursPerMonth, "day": hoursPerMonth / 24.0, "week": hoursPerMonth / 168.0, "month": 1, "year": 1 / 12.0}
	periodOfAdverb  = map[string]string{
		"hourly": "hour", "hr": "hour", "daily": "day", "weekly": "week", "monthly": "month", "mo": "month",
		"yearly": "year", "annual": "year", "annually": "year",
	}
)

// period returns the period of time that the unit names. It is empty if the unit names anything else too, as in "GB per month".
func (p Price) period() (period string, estimate bool) {
	for _, word := range strings.FieldsFunc(strings.ToLower(p.Unit), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		switch {
		case word == "per":
		case strings.HasPrefix(word, "estimate"):
			estimate = true
		case period == "" && periodsPerMonth[word] > 0:
			period = word
		case period == "" && periodOfAdverb[word] != "":
			period = periodOfAdverb[word]
		default:
			return "", false
		}
	}
	return period, estimate
}

// Monthly returns the charge for a month of 730 hours, or false for one that is not charged by time alone.
func (p Price) Monthly() (float64, bool) {
	period, _ := p.period()
	return p.Amount * periodsPerMonth[period], period != ""
}

// String reads as "0.18 USD/hour", "~75 USD/month" for an estimate, or "100 EUR (SETUP FEE)".
func (p Price) String() string {
	s := strconv.FormatFloat(p.Amount, 'f', -1, 64)
	if _, fraction := math.Modf(p.Amount); fraction != 0 && s[len(s)-2] == '.' {
		s += "0"
	}
	s = strings.TrimSpace(s + " " + p.Currency)
	switch period, estimate := p.period(); {
	case period != "" && estimate:
		return "~" + s + "/" + period
	case period != "":
		return s + "/" + period
	case p.Unit != "":
		return s + " (" + p.Unit + ")"
	}
	return s
}

// Price summarizes what the plan costs. A listed price overrides the catalog's free flag, because that is true by default.
func (p PlanInfo) Price() string {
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
func (p PlanInfo) rank() (rank float64) {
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
