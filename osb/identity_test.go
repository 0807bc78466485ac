package osb_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chandler-catalog/chandler/osb"
)

// witness notes who its last provision was for.
type witness struct {
	osb.Provider
	seen chan osb.Identity
}

func (w witness) Provision(ctx context.Context, _ osb.ProvisionRequest) (osb.InstanceResult, error) {
	id, _ := osb.IdentityFrom(ctx)
	w.seen <- id
	return osb.InstanceResult{}, nil
}

func (w witness) Deprovision(ctx context.Context, _ osb.DeleteRequest) (osb.Result, error) {
	res, err := w.Provision(ctx, osb.ProvisionRequest{})
	return res.Result, err
}

func TestTheOriginatingIdentityReachesTheProvider(t *testing.T) {
	alice := osb.Identity{Platform: "kubernetes", Value: []byte(`{"username":"a>>>?"}`)}
	for version, want := range map[string]osb.Identity{"2.12": {}, "2.13": alice} {
		p := witness{seen: make(chan osb.Identity, 1)}
		c := serve(t, osb.ClientConfig{APIVersion: version}, osb.NewHandler(p, osb.HandlerOptions{AllowAnonymous: true}).ServeHTTP)
		if _, err := c.Provision(osb.WithIdentity(t.Context(), alice), provision); err != nil {
			t.Fatal(err)
		}
		equal(t, want, <-p.seen)
	}
}

func TestAnIdentityThatCannotBeAHeaderIsNotSent(t *testing.T) {
	c := serve(t, osb.ClientConfig{}, func(http.ResponseWriter, *http.Request) { t.Error("the broker was called") })
	for _, id := range []osb.Identity{{Value: []byte(`{}`)}, {Platform: "a\r\nb", Value: []byte(`{}`)}, {Platform: "k", Value: []byte(`null`)}} {
		_, err := c.Provision(osb.WithIdentity(t.Context(), id), provision)
		failure(t, err, osb.Refused, "originating identity")
	}
}

func TestTheHandlerReadsEveryBase64AndRefusesTheRest(t *testing.T) {
	for header, want := range map[string]string{
		"k eyJ1IjoiPj4+PyJ9": `{"u":">>>?"}`, "k eyJ1IjoiPj4-PyJ9": `{"u":">>>?"}`, "k e30=": "{}", "k e30": "{}",
		"k": "", "k !!": "", "k W10=": "",
	} {
		p, reply := witness{seen: make(chan osb.Identity, 1)}, httptest.NewRecorder()
		r := httptest.NewRequestWithContext(t.Context(), http.MethodDelete, "/v2/service_instances/i?service_id=s&plan_id=p", nil)
		r.Header.Set("X-Broker-API-Version", "2.17")
		r.Header.Set("X-Broker-API-Originating-Identity", header)
		osb.NewHandler(p, osb.HandlerOptions{AllowAnonymous: true}).ServeHTTP(reply, r)
		close(p.seen)
		equal(t, want, string((<-p.seen).Value))
		equal(t, want == "", reply.Code == http.StatusBadRequest)
	}
}
