package binding

import (
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
	"github.com/chandler-catalog/chandler/osb"
)

func TestOnlyAGlobalBrokersOwnSealedReplyMayGiveIPAddresses(t *testing.T) {
	const id, ours, rotate = "adopted-id", "our key", "chandler rotate"
	recordAt := func(namespace string) record.Record {
		return record.Record{
			Broker:    record.Name{Namespace: namespace, Name: "data"},
			Resources: []record.Resource{{Adopted: id, Role: record.Current, State: record.Exists}},
		}
	}
	for name, c := range map[string]struct{ broker, sealedAt, key, host, want string }{
		"its own":                    {"global", "global", ours, "192.0.2.1", ""},
		"a private broker":           {"shop", "shop", ours, "192.0.2.1", "broker data is private"},
		"copied from a private one":  {"global", "shop", ours, "192.0.2.1", rotate},
		"sealed by another cluster":  {"global", "global", "their key", "192.0.2.1", rotate},
		"edited since it was sealed": {"global", "global", ours, "192.0.2.2", rotate},
	} {
		t.Run(name, func(t *testing.T) {
			kept := replysecret.Reply{ID: id, Reply: osb.Binding{Endpoints: []osb.Endpoint{{Host: "192.0.2.1"}}}}
			kept.Seal = seal([]byte(c.key), id, kept.Reply)
			kept.Origin = origin([]byte(c.key), recordAt(c.sealedAt), kept.Seal)
			kept.Reply.Endpoints[0].Host = c.host

			w := &work{
				cluster: &kube.Cluster{GlobalNamespace: "global", FingerprintKey: []byte(ours)},
				req:     &reconciler.Request{Kind: record.Binding, Record: recordAt(c.broker)},
				replies: &replies{Replies: []replysecret.Reply{kept}},
			}
			if got := w.checkAddressSource(); (got == nil) != (c.want == "") || got != nil && !strings.Contains(got.Message, c.want) {
				t.Errorf("got %v, want %q", got, c.want)
			}
		})
	}
}
