package binding

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/binding/child"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// exposePoll is how often a part is tried whose obstacle no watch sees: a right, a quota, or an
// object without the label.
const exposePoll = 5 * time.Second

func (w *work) exposure(reply osb.Binding) *child.Exposure {
	return child.NewExposure(w.owner(), w.body.watches, reply, w.distrust)
}

// origin seals where a reply came from. The reply's own seal would also fit in a binding that
// adopts the same id from another broker.
func origin(key []byte, rec record.Record, seal record.Fingerprint) string {
	from := strings.Join([]string{rec.Broker.Namespace, rec.Instance.ID, seal.Sum}, "\x00")
	return record.Fingerprinter{Key: key, Salt: "origin"}.Of(map[string]json.RawMessage{from: nil}).Sum
}

// distrust says why the current reply may not become an EndpointSlice. Tenants can write Secrets
// and private brokers, but not EndpointSlices, which can lead past a network policy.
func (w *work) distrust() *condition.Problem {
	if w.Record.Broker.Namespace != w.GlobalNamespace {
		return condition.Stall(condition.AddressUntrusted,
			"broker %s is private, and only one in namespace %s may give IP addresses; have it give a host name, or ask an operator to register it there",
			w.Record.Broker.Name, w.GlobalNamespace)
	}
	id := w.Record.ID(w.Record.Find(record.Current))
	if at := slices.IndexFunc(w.replies.Replies, func(kept keptReply) bool { return kept.ID == id }); at >= 0 {
		if kept := w.replies.Replies[at]; kept.Origin == origin(w.FingerprintKey, w.Record, seal(w.FingerprintKey, id, kept.Reply)) {
			return nil
		}
	}
	return condition.Stall(condition.AddressUntrusted,
		"the kept reply was not sealed by this controller, so its IP addresses are not used. Get a new one with: %s", w.Command("rotate"))
}

// pruneExposure removes the parts that are switched off, and parts the shortfalls of spec.expose
// from the other failures of a run.
func pruneExposure(ctx context.Context, e *child.Exposure, run error) (shortfalls []error, rest error) {
	var others []error
	for _, failure := range slices.Concat([]error{e.Flaw()}, failures(run), []error{e.Prune(ctx)}) {
		if _, ok := errors.AsType[*child.ShortfallError](failure); ok {
			shortfalls = append(shortfalls, failure)
		} else {
			others = append(others, failure)
		}
	}
	return shortfalls, errors.Join(others...)
}

// describeExposure fills in the status. Its shortfalls leave the binding ready, and are told after
// whatever is wrong with the credentials.
func (w *work) describeExposure(result *reconciler.Result, e *child.Exposure, shortfalls []error) {
	status := &w.binding.Status
	status.ExposeStatus, status.Warnings = e.Status(), slices.Concat(status.Warnings, e.Warnings())
	if len(shortfalls) == 0 {
		return
	}
	worst, messages := result.Problem, []string{}
	if worst != nil {
		messages = append(messages, worst.Message)
	}
	for _, failure := range shortfalls {
		s, _ := errors.AsType[*child.ShortfallError](failure)
		worst, messages = condition.Worst(worst, s.Problem), append(messages, failure.Error())
		if s.Poll {
			result.RequeueBy(time.Now().Add(exposePoll))
		}
	}
	result.Problem = &condition.Problem{Reason: worst.Reason, Message: strings.Join(messages, ". Also, "), Stalled: worst.Stalled}
	result.InEffect = false
}
