package lifecycle

import (
	"net/http"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/osb"
)

// An effect is what a failed request may have done at the broker.
type effect int

const (
	// noEffect means that the request changed nothing.
	noEffect effect = iota
	// maySucceed means that the request may have succeeded, or may still arrive and succeed.
	maySucceed
	// mayLeaveOrphan means that a create failed, and may have left something behind.
	mayLeaveOrphan
	// mayHaveExisted means that the resource may exist, and may have existed before the request.
	mayHaveExisted
	// conflict means that the id is already in use with other attributes.
	conflict
	// gone means that the resource does not exist.
	gone
)

// A rule says what one kind of failure means.
type rule struct {
	// create, update and delete are the effects of the failure on a request of that kind.
	create, update, delete effect
	reason                 condition.Reason
	// refusal means that the same request would probably fail again, so the object is stalled and the back-off is
	// slow. Other failures are assumed to be temporary, and have a fast back-off.
	refusal bool
}

// failureRules has the rule for each kind of error. The osb package maps each HTTP reply to a kind.
var failureRules = map[osb.Kind]rule{
	// Each row is {create, update, delete, reason, refusal}.
	osb.Failed:         {mayLeaveOrphan, noEffect, noEffect, condition.BrokerError, false},     // 500, 503; a malformed 201 or 202
	osb.Unknown:        {maySucceed, maySucceed, maySucceed, condition.BrokerError, false},     // time-out, lost reply, 502, 504
	osb.Garbled:        {mayHaveExisted, maySucceed, maySucceed, condition.BrokerError, false}, // a malformed 200, a redirect
	osb.Unreachable:    {noEffect, noEffect, noEffect, condition.BrokerUnreachable, false},     // never sent, 408
	osb.Busy:           {noEffect, noEffect, noEffect, condition.BrokerBusy, false},            // 429, ConcurrencyError
	osb.Refused:        {noEffect, noEffect, noEffect, condition.BrokerRefused, true},          // 400, 422, other 4xx
	osb.Unauthorized:   {noEffect, noEffect, noEffect, condition.Unauthorized, true},           // 401, 403
	osb.NotFound:       {noEffect, noEffect, noEffect, condition.BrokerRefused, true},          // 404, which may be a misrouted request
	osb.Conflict:       {conflict, noEffect, noEffect, condition.BrokerRefused, true},          // 409
	osb.Gone:           {noEffect, noEffect, gone, condition.BrokerRefused, true},              // 410
	osb.VersionRefused: {noEffect, noEffect, noEffect, condition.VersionRefused, true},         // 412
}

func ruleFor(err *osb.Error) rule {
	if r, ok := failureRules[err.Kind]; ok {
		return r
	}
	return failureRules[osb.Unknown]
}

// notProcessed reports whether the broker did not consider the request at all, so that the error says nothing about
// the request or the resource.
func notProcessed(err *osb.Error) bool {
	return err.Kind == osb.Unreachable || err.Kind == osb.Busy ||
		err.Kind == osb.Unauthorized || err.Kind == osb.VersionRefused
}

// unavailable reports whether the error is a 503. The broker has probably done nothing, and will work again later. But a
// proxy also answers 503 when it loses the reply, so that is not certain.
func unavailable(err *osb.Error) bool { return err.Status == http.StatusServiceUnavailable }

// maybeFromProxy reports whether the error is a 404 or 410 whose body does not look like a broker's, such as a
// proxy's error page. The osb client gives those the kind Refused, instead of NotFound or Gone.
func maybeFromProxy(err *osb.Error) bool {
	return err.Kind == osb.Refused && (err.Status == http.StatusNotFound || err.Status == http.StatusGone)
}

// notFound reports whether the broker said that the resource does not exist.
func notFound(err *osb.Error) bool { return err.Kind == osb.NotFound || err.Kind == osb.Gone }
