package migrate

import (
	"errors"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// Offers converts a broker's restrictions on classes and plans, as svcat takes them, to offer rules.
func Offers(classes, plans []string) ([]v1.Offer, error) {
	var (
		c    converter
		spec oldBrokerSpec
	)
	spec.CatalogRestrictions.ServiceClass, spec.CatalogRestrictions.ServicePlan = classes, plans
	offers := c.offers(spec, "")
	if len(c.remarks) > 0 {
		return nil, errors.New("restrictions: " + c.remarks[0].text)
	}
	return offers, nil
}
