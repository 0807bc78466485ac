package osb_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"

	"github.com/chandler-catalog/chandler/examples/counter"
	"github.com/chandler-catalog/chandler/osb"
)

// Serve a provider as a broker, and call it over HTTP.
func Example() {
	broker := httptest.NewServer(osb.NewHandler(counter.New("https://counter.example.com"), osb.HandlerOptions{Token: "s3cret"}))
	defer broker.Close()

	client, err := osb.NewClient(osb.ClientConfig{URL: broker.URL, Auth: osb.BearerToken("s3cret")})
	if err != nil {
		panic(err)
	}
	defer client.CloseIdleConnections()

	ctx := context.Background()
	catalog, err := client.Catalog(ctx, osb.CatalogRequest{})
	if err != nil {
		panic(err)
	}
	service := catalog.Services[0]
	order := osb.ProvisionRequest{
		Ref:              osb.Ref{InstanceID: "instance-1", ServiceID: service.ID, PlanID: "gold"},
		OrganizationGUID: "acme",
		SpaceGUID:        "shop",
	}
	_, err = client.Provision(ctx, order)
	fmt.Println(osb.KindOf(err), "-", err)

	order.PlanID = service.Plans[0].ID
	for range 2 {
		result, err := client.Provision(ctx, order)
		fmt.Println("existed:", result.Outcome == osb.Existed, err)
	}

	ref := order.Ref
	ref.BindingID = "binding-1"
	binding, err := client.Bind(ctx, osb.BindRequest{Ref: ref})
	if err != nil {
		panic(err)
	}
	var credentials struct{ URI string }
	err = json.Unmarshal(binding.Credentials, &credentials)
	fmt.Printf("%.28s... %v\n", credentials.URI, err)
	// Output:
	// refused - HTTP 400: the catalog has no plan "gold"
	// existed: false <nil>
	// existed: true <nil>
	// https://counter.example.com/... <nil>
}

// A kind survives wrapping. An error with none proves nothing, so the work may have been done.
func ExampleKindOf() {
	gone := fmt.Errorf("deleting the database: %w", osb.Errorf(osb.Gone, "no such database"))
	fmt.Println(osb.KindOf(gone))
	fmt.Println(osb.KindOf(errors.New("connection reset")))
	// Output:
	// gone
	// unknown
}

func ExampleParseCatalog() {
	catalog, err := osb.ParseCatalog([]byte(`{"services": [{
		"id": "1", "name": "redis", "description": "A cache", "bindable": true,
		"plans": [{"id": "2", "name": "small", "description": "1 GB", "free": "yes"}]
	}]}`))
	if err != nil {
		panic(err)
	}
	fmt.Println(catalog.Services[0].Plans[0].Name)
	fmt.Println(catalog.Warnings[0])
	// Output:
	// small
	// service "redis": plan "small": free is a string instead of a boolean, and was left out
}
