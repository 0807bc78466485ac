package osb_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"

	"github.com/chandler-catalog/chandler/osb"
)

// greeter offers a service that needs no set-up: every binding gets the same greeting.
type greeter struct{}

func (greeter) Catalog(context.Context, osb.CatalogRequest) (osb.Catalog, error) {
	return osb.Catalog{Services: []osb.Service{{
		ID: "greeter", Name: "greeter", Description: "Says hello", Bindable: true,
		Plans: []osb.Plan{{ID: "free", Name: "free", Description: "One greeting"}},
	}}}, nil
}

func (greeter) Provision(_ context.Context, req osb.ProvisionRequest) (osb.InstanceResult, error) {
	if req.PlanID != "free" {
		return osb.InstanceResult{}, osb.Errorf(osb.Refused, "there is no plan %q", req.PlanID)
	}
	return osb.InstanceResult{}, nil
}

func (greeter) Bind(context.Context, osb.BindRequest) (osb.BindResult, error) {
	return osb.BindResult{Binding: osb.Binding{Credentials: json.RawMessage(`{"greeting":"hello"}`)}}, nil
}

func (greeter) Unbind(context.Context, osb.DeleteRequest) (osb.Result, error) {
	return osb.Result{Outcome: osb.Done}, nil
}

func (greeter) Deprovision(context.Context, osb.DeleteRequest) (osb.Result, error) {
	return osb.Result{Outcome: osb.Done}, nil
}

func (greeter) LastOperation(context.Context, osb.PollRequest) (osb.Progress, error) {
	return osb.Progress{State: osb.StateSucceeded}, nil
}

// Serve a provider as a broker, and call it over HTTP.
func Example() {
	broker := httptest.NewServer(osb.NewHandler(greeter{}, osb.HandlerOptions{Token: "s3cret"}))
	defer broker.Close()

	client, err := osb.NewClient(osb.ClientConfig{URL: broker.URL, Auth: osb.BearerToken("s3cret")})
	if err != nil {
		panic(err)
	}
	defer client.CloseIdleConnections()

	ctx := context.Background()
	order := osb.ProvisionRequest{
		Ref:              osb.Ref{InstanceID: "instance-1", ServiceID: "greeter", PlanID: "gold"},
		OrganizationGUID: "acme",
		SpaceGUID:        "shop",
	}
	_, err = client.Provision(ctx, order)
	fmt.Println(osb.KindOf(err), "-", err)

	order.PlanID = "free"
	if _, err := client.Provision(ctx, order); err != nil {
		panic(err)
	}
	ref := order.Ref
	ref.BindingID = "binding-1"
	binding, err := client.Bind(ctx, osb.BindRequest{Ref: ref})
	if err != nil {
		panic(err)
	}
	fmt.Println(string(binding.Credentials))
	// Output:
	// refused - HTTP 400: there is no plan "gold"
	// {"greeting":"hello"}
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
