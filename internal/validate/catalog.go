package validate

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/manifest"
	"github.com/chandler-catalog/chandler/osb"
)

// A fileCatalog is what the catalog files hold.
type fileCatalog struct {
	catalog.Entries
	// brokerGuessed is true if a file's name matched no ServiceBroker manifest, so that the broker's real name is unknown.
	brokerGuessed bool
}

// ReadPlans returns the plans in catalog files, which have the forms of [Options.CatalogFiles].
func ReadPlans(files []string) ([]*v1.ServicePlan, error) {
	var c checker
	for _, file := range files {
		if err := c.readCatalog(file); err != nil {
			return nil, err
		}
	}
	return c.files.Plans, nil
}

// readCatalog reads exported classes and plans, or else a broker's reply to GET /v2/catalog.
func (c *checker) readCatalog(file string) error {
	text, err := manifest.ReadText(file)
	if err != nil {
		return err
	}
	if objects, err := manifest.Parse(file, []byte(text)); len(objects) > 0 {
		if faults := manifest.Errors(err); len(faults) > 0 {
			return faults[0]
		}
		return c.files.addExport(objects)
	}
	offered, err := osb.ParseCatalog([]byte(text))
	if err != nil {
		return fmt.Errorf("%s: %w; %s", file, err, catalogForms)
	}
	name := types.NamespacedName{Namespace: c.opts.GlobalNamespace, Name: strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))}
	broker := typed[v1.ServiceBroker]{value: &v1.ServiceBroker{}}
	if i := slices.IndexFunc(c.brokers, func(b typed[v1.ServiceBroker]) bool { return b.Name == name.Name }); i >= 0 {
		broker, name = c.brokers[i], c.brokers[i].key()
	} else {
		c.files.brokerGuessed = true
	}
	imported, err := catalog.Import(offered, name, catalog.Entries{})
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	for _, warning := range imported.Warnings {
		// Other warnings, such as a missing description, do not affect whether a manifest is valid.
		if strings.Contains(warning, " was skipped: ") || strings.Contains(warning, " schema is not ") {
			c.report.caveat("%s: %s", file, warning)
		}
	}
	published := imported.PublishedBy(broker.value.Spec)
	if err := catalog.CheckOffers(broker.value.Spec.Offers, published.Plans); err != nil {
		broker.fail(spec("offers"), "%v", err)
	}
	c.files.Classes, c.files.Plans = append(c.files.Classes, published.Classes...), append(c.files.Plans, published.Plans...)
	return nil
}

const catalogForms = "--catalog takes a broker's reply to GET /v2/catalog, or the output of: kubectl get serviceclasses.chandler.dev,serviceplans.chandler.dev -A -o yaml"

func (f *fileCatalog) addExport(objects []manifest.Object) error {
	classes, plans := len(f.Classes), len(f.Plans)
	for _, o := range objects {
		var err error
		switch {
		case o.APIVersion != v1.GroupVersion.String():
		case o.Kind == classKind:
			f.Classes = append(f.Classes, &v1.ServiceClass{})
			err = json.Unmarshal(o.JSON, f.Classes[len(f.Classes)-1])
		case o.Kind == planKind:
			f.Plans = append(f.Plans, &v1.ServicePlan{})
			err = json.Unmarshal(o.JSON, f.Plans[len(f.Plans)-1])
		}
		if err != nil {
			return fmt.Errorf("%s: %w", o.Where(), err)
		}
	}
	if len(f.Classes) == classes || len(f.Plans) == plans {
		return fmt.Errorf("%s lacks Chandler's classes or their plans; %s", objects[0].File, catalogForms)
	}
	return nil
}

// listing returns what a namespace may order.
func (c *checker) listing(ctx context.Context, namespace string) (catalog.Listing, error) {
	if listing, ok := c.listings[namespace]; ok {
		return listing, nil
	}
	var offers actions.Offers
	if c.opts.Cluster == nil {
		offers = actions.OffersIn(c.files.Entries, c.opts.GlobalNamespace, namespace, c.labels[namespace])
	} else {
		var err error
		if offers, err = c.opts.Cluster.Offers(ctx, namespace, c.labels[namespace]); err != nil {
			return catalog.Listing{}, err
		}
	}
	for _, caveat := range offers.Caveats {
		c.report.caveat("%s", caveat)
	}
	c.listings[namespace] = offers.Listing
	return offers.Listing, nil
}

// hasBroker reports whether a broker of that name has classes in a listing.
func hasBroker(listing catalog.Listing, broker string) bool {
	return slices.ContainsFunc(listing.Classes, func(class *v1.ServiceClass) bool { return class.Spec.Broker == broker })
}
