package connection

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
)

func TestRequestedRefreshesAreDeferredAndBackOffUntilAChange(t *testing.T) {
	rs := RefreshRequests{brokers: map[types.NamespacedName]refresh{}}
	now := time.Unix(1e9, 0)
	var gaps []int
	for i := range 10 {
		if !rs.request(types.NamespacedName{Name: "one"}) || rs.request(types.NamespacedName{Name: "one"}) {
			t.Fatal("only the first request should enqueue the broker")
		}
		if taken, due := rs.Take(types.NamespacedName{Name: "one"}, now); !taken {
			gaps = append(gaps, int(due.Sub(now).Seconds()))
			now = due
			if taken, _ = rs.Take(types.NamespacedName{Name: "one"}, now); !taken {
				t.Fatal("a deferred request was dropped")
			}
		}
		if i == 8 {
			rs.CatalogChanged(types.NamespacedName{Name: "one"})
		}
	}
	if diff := cmp.Diff([]int{10, 20, 40, 80, 160, 320, 600, 600, 10}, gaps); diff != "" {
		t.Error(diff)
	}
	if taken, due := rs.Take(types.NamespacedName{Name: "one"}, now.Add(time.Hour)); taken || !due.IsZero() {
		t.Error("a refresh that nobody asked for")
	}
}

func TestAPromptRefreshSkipsTheBackOffButNotTheLeastGap(t *testing.T) {
	now := time.Now()
	rs := RefreshRequests{brokers: map[types.NamespacedName]refresh{someBroker: {last: now, gap: maxRefreshGap}}}
	rs.requestPrompt(someBroker)
	_, due := rs.Take(someBroker, now)
	if due.Sub(now) != minRefreshGap || rs.Imminent(someBroker, now) || !rs.Imminent(someBroker, due) {
		t.Fatalf("it is due after %v, and imminent before that: %v", due.Sub(now), rs.Imminent(someBroker, now))
	}
	if taken, _ := rs.Take(someBroker, due); !taken || !rs.Imminent(someBroker, due) {
		t.Error("a running fetch is not imminent")
	}
	if rs.FetchEnded(someBroker); rs.Imminent(someBroker, due) {
		t.Error("a fetch that found no change is still imminent")
	}
}
