package lifecycle

import (
	"net/http"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/osb"
)

// effect is what a failed request did at the broker.
type effect int

const (
	// nothing: the request changed nothing.
	nothing effect = iota
	// unknown: it may have worked, or may work yet.
	unknown
	// debris: a create failed and may have left something behind.
	debris
	// older: the resource may exist, and may be older than the request.
	older
	// clash: the id is in use with other attributes.
	clash
	// gone: the resource does not exist.
	gone
)

// A rule says what one kind of failure means.
type rule struct {
	create, update, delete effect
	reason                 condition.Reason
	// refusal stalls the object and retries slowly. Other failures pass, and are retried quickly.
	refusal bool
}

// rules is the response table. The osb package maps each HTTP reply to its kind.
var rules = map[osb.Kind]rule{
	//                  create   update   delete
	osb.Failed:         {debris, nothing, nothing, condition.BrokerError, false},        // 500, 503; a malformed 201 or 202
	osb.Unknown:        {unknown, unknown, unknown, condition.BrokerError, false},       // time-out, lost reply, 502, 504
	osb.Garbled:        {older, unknown, unknown, condition.BrokerError, false},         // a malformed 200, a redirect
	osb.Unreachable:    {nothing, nothing, nothing, condition.BrokerUnreachable, false}, // never sent, 408
	osb.Busy:           {nothing, nothing, nothing, condition.BrokerBusy, false},        // 429, ConcurrencyError
	osb.Refused:        {nothing, nothing, nothing, condition.BrokerRefused, true},      // 400, 422, other 4xx
	osb.Unauthorized:   {nothing, nothing, nothing, condition.Unauthorized, true},       // 401, 403
	osb.NotFound:       {nothing, nothing, nothing, condition.BrokerRefused, true},      // 404: a wrong route gives it too
	osb.Conflict:       {clash, nothing, nothing, condition.BrokerRefused, true},        // 409
	osb.Gone:           {nothing, nothing, gone, condition.BrokerRefused, true},         // 410
	osb.VersionRefused: {nothing, nothing, nothing, condition.VersionRefused, true},     // 412
}

func ruleFor(err *osb.Error) rule {
	if r, ok := rules[err.Kind]; ok {
		return r
	}
	return rules[osb.Unknown]
}

// silent reports whether the failure says nothing about the request or the resource.
func silent(err *osb.Error) bool {
	return err.Kind == osb.Unreachable || err.Kind == osb.Busy ||
		err.Kind == osb.Unauthorized || err.Kind == osb.VersionRefused
}

// foreign reports whether the reply was a page that need not be the broker's. The client calls a
// 404 or a 410 refused only then.
func foreign(err *osb.Error) bool {
	return err.Kind == osb.Refused && (err.Status == http.StatusNotFound || err.Status == http.StatusGone)
}

// absent reports whether a fetch found nothing.
func absent(err *osb.Error) bool { return err.Kind == osb.NotFound || err.Kind == osb.Gone }
