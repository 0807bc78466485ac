package binding

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
)

// version1 is frozen: clusters and backups hold reply Secrets like it. The seal and the origin come from
// Python's hmac. They cover the JSON of osb.Binding, so a change to that would lose every binding's credentials.
const version1 = `{"v":1,"replies":[` +
	`{"id":"old","inherited":{"type":"Opaque","data":{"pass":"c2VjcmV0"},"template":{"pass":"{{ .password }}"},"omit":["password"]}},` +
	`{"id":"new","reply":{"credentials":{"password":"a<b","port":5432},"endpoints":[{"host":"192.0.2.1","ports":["5432"],"protocol":"tcp"}],` +
	`"metadata":{"expires_at":"2030-01-02T00:00:00Z","renew_before":"2030-01-01T00:00:00Z"},` +
	`"syslog_drain_url":"syslog://logs","route_service_url":"https://route","volume_mounts":[{"driver":"nfs"}]},` +
	`"seal":{"key":"n175ypDi","sum":"ZUvwew0jpPVQR0ixO3xvIQ"},"origin":"Vrq3jBgHbxJtWjhqO96ISg"}],` +
	`"retained":["old","new"]}` + "\n"

var frozenKey = []byte("key")

func readFrozen(content string) (replies, error) {
	return decodeReplies(frozenKey, &corev1.Secret{Data: map[string][]byte{"replies.json": []byte(content)}})
}

func TestAVersion1ReplySecretIsFoundAndReadWhole(t *testing.T) {
	if name := replysecret.Name("orders"); name != "orders-reply-1c168adb" {
		t.Errorf("it is looked for under the name %s", name)
	}
	r, err := readFrozen(version1)
	if err != nil {
		t.Fatal(err)
	}
	again, err := replysecret.Content{Replies: r.Replies, Retained: r.Retained}.Encode()
	if diff := cmp.Diff(version1, string(again["replies.json"])); err != nil || diff != "" {
		t.Fatalf("written again: %v %s", err, diff)
	}
	if migrated, _ := r.get("old"); string(migrated.Credentials) != `{"pass":"secret"}` {
		t.Errorf("the migrated Secret gives %s", migrated.Credentials)
	}
	rec, kept := record.Record{Broker: record.Name{Namespace: "global"}, Instance: record.Parent{ID: "db-id"}}, r.Replies[1]
	if got := origin(frozenKey, rec, seal(frozenKey, kept.ID, kept.Reply)); got != kept.Origin {
		t.Errorf("the reply's origin is now %s", got)
	}
}

func TestAnEditedReplyIsLostAndANewerSecretIsRefused(t *testing.T) {
	r, err := readFrozen(strings.Replace(version1, "192.0.2.1", "192.0.2.2", 1))
	if _, kept := r.get("new"); kept || err != nil || len(r.Replies) != 1 {
		t.Errorf("after an edit of one of two replies, %d are left (%v)", len(r.Replies), err)
	}
	if _, err := readFrozen(strings.Replace(version1, `"v":1`, `"v":2`, 1)); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a newer Secret gives %v", err)
	}
}
