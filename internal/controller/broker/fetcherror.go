package broker

import (
	"slices"
	"strings"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

func fetchProblem(b *v1.ServiceBroker, err error) *condition.Problem {
	if refusal := connection.Refusal(err); refusal != nil {
		return condition.Stall(refusal.Reason, "%s", text.Clean(refusal.Message, maxCause))
	}
	cause := text.Clean(err.Error(), maxCause)
	switch osb.KindOf(err) {
	case osb.Unauthorized:
		if secret := naming.AuthSecret(b); secret != "" {
			return condition.Stall(condition.Unauthorized, "the broker refused the login in Secret %q (%s); correct that Secret in namespace %s", secret, cause, b.Namespace)
		}
		return condition.Stall(condition.Unauthorized, "the broker wants a login (%s); put one in a Secret, and name that in spec.auth", cause)
	case osb.VersionRefused:
		if b.Spec.APIVersion != "" {
			return condition.Stall(condition.VersionRefused, "the broker refused API version %s (%s); remove spec.apiVersion to negotiate one", b.Spec.APIVersion, cause)
		}
		return condition.Stall(condition.VersionRefused, "the broker shares no API version with Chandler (%s); upgrade the broker", cause)
	case osb.Refused, osb.NotFound, osb.Gone, osb.Conflict:
		return condition.Stall(condition.BrokerRefused, "the broker refused to give its catalog (%s); check spec.url", cause)
	case osb.Unreachable:
		return condition.Wait(condition.BrokerUnreachable, "%s; check that it runs, and check spec.url and spec.tls", cause)
	case osb.Busy:
		return condition.Wait(condition.BrokerBusy, "the broker is too busy to give its catalog (%s)", cause)
	case osb.Garbled:
		return condition.Wait(condition.BrokerError, "the broker's reply is not a usable catalog (%s); check spec.url, and what the broker serves at /v2/catalog", cause)
	default:
		return condition.Wait(condition.BrokerError, "cannot fetch the catalog (%s); if this lasts, see the broker's log", cause)
	}
}

// fetchFailureIn recovers the last fetch's failure from a status. It returns a generic one if the status shows another
// problem.
func fetchFailureIn(status v1.CommonStatus) *condition.Problem {
	headline := condition.Headline(status)
	reason := condition.Reason(headline.Reason)
	if at := strings.LastIndex(headline.Message, nextTry); at >= 0 && slices.Contains(failureReasons, reason) {
		return &condition.Problem{Reason: reason, Message: headline.Message[:at], Stalled: headline.Type == v1.ConditionStalled}
	}
	return condition.Wait(condition.BrokerError, "the last fetch of the catalog failed")
}
