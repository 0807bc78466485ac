package binding

import (
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/controller/remote"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/osb"
)

func TestOnlyAGlobalBrokersOwnSealedReplyMayGiveIPAddresses(t *testing.T) {
	const id, ours, rotate = "adopted-id", "our key", "chandler rotate"
	recordAt := func(namespace string) lifecycle.Record {
		return lifecycle.Record{
			Broker:    lifecycle.Name{Namespace: namespace, Name: "data"},
			Resources: []lifecycle.Resource{{Adopted: id, Role: lifecycle.Current, State: lifecycle.Exists}},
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
			kept := keptReply{ID: id, Reply: osb.Binding{Endpoints: []osb.Endpoint{{Host: "192.0.2.1"}}}}
			kept.Seal = seal([]byte(c.key), id, kept.Reply)
			kept.Origin = origin([]byte(c.key), recordAt(c.sealedAt), kept.Seal)
			kept.Reply.Endpoints[0].Host = c.host

			shared := remote.Shared{Cluster: &cluster.Cluster{GlobalNamespace: "global", Key: []byte(ours)}}
			b := &body{}
			w := &work{
				Subject: &remote.Subject{Loop: remote.NewLoop(shared, lifecycle.Binding, nil, b), Object: b.New(), Record: recordAt(c.broker)},
				replies: &replies{Replies: []keptReply{kept}},
			}
			if got := w.distrust(); (got == nil) != (c.want == "") || got != nil && !strings.Contains(got.Message, c.want) {
				t.Errorf("got %v, want %q", got, c.want)
			}
		})
	}
}
