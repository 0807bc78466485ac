package actions

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

func TestPricesReadAsBrokersWriteThem(t *testing.T) {
	for costs, want := range map[string]string{
		`[{"amount":{"eur":9,"usd":10.5},"unit":"MONTHLY"},{"amount":{"eur":100},"unit":"SETUP FEE"}]`: "10.50 USD/month + 100 EUR (SETUP FEE)",
		`{"amount":"0.018","currency":"usd","unit":"per hour"}`:                                        "0.018 USD/hour",
		`[{"amount":{"usd":75},"unit":"Monthly estimate"}]`:                                            "~75 USD/month",
		`[{"amount":{"usd":1},"unit":"GB per month"}]`:                                                 "1 USD (GB per month)",
		`[{"amount":{"usd":0},"unit":"MONTHLY"}]`:                                                      "free",
		`[{"amount":{"usd":"NaN"}},{"amount":-1},7]`:                                                   "paid",
	} {
		plan := &v1.ServicePlan{Spec: v1.ServicePlanSpec{Metadata: &runtime.RawExtension{Raw: []byte(`{"costs":` + costs + `}`)}}}
		if got := DescribePlan(plan).Price(); got != want {
			t.Errorf("%s reads as %q, want %q", costs, got, want)
		}
	}
}
