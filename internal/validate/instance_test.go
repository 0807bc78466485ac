package validate

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/manifest"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

func TestAnEditIsCheckedAsTheControllerChecksIt(t *testing.T) {
	broker := types.NamespacedName{Namespace: "global", Name: "data"}
	imported, err := catalog.Import(osb.Catalog{Services: []osb.Service{
		{ID: "pg", Name: "new-name", Plans: []osb.Plan{{ID: "s", Name: "small"}, {ID: "l", Name: "large"}}},
	}}, broker, catalog.Entries{})
	if err != nil {
		t.Fatal(err)
	}
	listing := actions.OffersIn(imported.Published(nil), "global", "shop", nil).Listing
	// The service was ordered by its class's id, and the broker has renamed the class since.
	rec := record.Record{
		Holder: record.Holder{Cluster: "c", Namespace: "shop", Name: "db", UID: "u"}, Broker: record.Name(broker),
		Service: v1.CatalogEntry{ID: "pg", Name: "old-name"}, Plan: v1.CatalogEntry{ID: "s", Name: "small"},
		Requested: record.Requested{Class: "pg"},
		Resources: []record.Resource{{Adopted: "id-1", Role: record.Current, State: record.Exists}},
	}
	existing := &v1.ServiceInstance{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	existing.Status.Record = rec.Encode()

	for spec, want := range map[string]string{
		"class: pg, plan: small, externalID: id-1": "",
		"class: pg, externalID: id-2":              "cannot adopt id-2",
		"class: new-name":                          "",
		"class: old-name":                          "cannot become another",
		"class: pg, broker: {name: data}":          "",
		"class: pg, broker: {name: other}":         "cannot become another",
		"class: pg, plan: large":                   `does not let an instance of plan "small" change its plan`,
	} {
		objects, err := manifest.Parse("f", fmt.Appendf(nil, "{apiVersion: chandler.dev/v1, kind: ServiceInstance, spec: {%s}}", spec))
		if err != nil {
			t.Fatal(err)
		}
		var report Report
		edited := typed[v1.ServiceInstance]{&object{objects[0], &report}, &v1.ServiceInstance{}}
		if err := yaml.Unmarshal(edited.JSON, edited.value); err != nil {
			t.Fatal(err)
		}
		checkEdit(edited, listing, existing)
		if got := report.Findings; (len(got) == 0) != (want == "") || len(got) > 0 && !strings.Contains(got[0].Message, want) {
			t.Errorf("%s: got %+v, want %q", spec, got, want)
		}
	}
}
