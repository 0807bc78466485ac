package osb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/chandler-catalog/chandler/internal/text"
)

const (
	maxCode       = 100
	maxRetryAfter = 24 * time.Hour
)

// reply is a broker's answer, with what is needed of the request to interpret it.
type reply struct {
	method  string
	version version
	secrets []string
	// limit is the most bytes that the body may have.
	limit int

	status int
	header http.Header
	body   []byte
	// truncated is true if reading the body failed, so that part of it may be missing.
	truncated bool
}

// A bodyForm is what a reply's body looks like. The content type is no guide, since brokers label JSON as HTML.
type bodyForm string

const (
	// formBroker is JSON or nothing at all, which is what brokers send.
	formBroker    bodyForm = ""
	formHTML      bodyForm = "an HTML page"
	formText      bodyForm = "plain text"
	formTruncated bodyForm = "cut short"
)

func (r *reply) form() bodyForm {
	switch body := bytes.TrimSpace(text.Decode(r.body)); {
	case json.Valid(body), len(body) == 0 && !r.truncated:
		return formBroker
	case bytes.HasPrefix(body, []byte("<")):
		return formHTML
	case r.truncated:
		return formTruncated
	}
	return formText
}

// classify gives the meaning of a reply that is not a usable success.
func classify(method string, v version, status int, code string) Kind {
	put := method == http.MethodPut
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return Unauthorized
	case http.StatusNotFound:
		return NotFound
	case http.StatusRequestTimeout:
		if put && v < sinceHarmless408 {
			return Failed
		}
		return Unreachable
	case http.StatusConflict:
		return Conflict
	case http.StatusGone:
		return Gone
	case http.StatusPreconditionFailed:
		return VersionRefused
	case http.StatusUnprocessableEntity:
		if code == CodeConcurrencyError {
			return Busy
		}
	case http.StatusTooManyRequests:
		return Busy
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		return Unknown
	}
	switch class := status / 100; {
	case class == 5, class == 2 && put && status != http.StatusOK:
		return Failed
	case class == 4:
		return Refused
	default:
		return Garbled
	}
}

// result reads the answer to a change.
func (r *reply) result() (Result, object, error) {
	result := Result{RetryAfter: r.retryAfter()}
	switch put := r.method == http.MethodPut; {
	case r.status == http.StatusAccepted:
		result.Outcome = Accepted
	case r.status == http.StatusOK && put:
		result.Outcome = Existed
	case r.status == http.StatusOK, r.status == http.StatusCreated && put:
		result.Outcome = Done
	default:
		return Result{}, object{}, r.failure()
	}
	o, err := r.object()
	if err != nil {
		return Result{}, object{}, err
	}
	if result.Outcome == Accepted && o.has("operation") {
		if got := typeOf(o.fields["operation"]); got != jsonString {
			return Result{}, object{}, r.malformed(fmt.Errorf("the reply's operation is %s instead of a string", got))
		}
		result.Operation = o.string("operation")
		if utf8.RuneCountInString(result.Operation) > maxOperationChars {
			return Result{}, object{}, r.malformed(fmt.Errorf("the reply's operation is longer than the limit of %d characters", maxOperationChars))
		}
	}
	return result, o, nil
}

func (r *reply) object() (object, error) {
	o, err := parseObject(r.body, r.limit)
	if err != nil {
		e := r.malformed(fmt.Errorf("the reply %w", err))
		if report, ok := r.wrappedReport(); ok {
			r.readReport(report, e)
		}
		return object{}, e
	}
	return o, nil
}

// wrappedReport finds the error that [NewHandler] sends as the only element of an array, when a create is [Garbled].
func (r *reply) wrappedReport() (object, bool) {
	var only [1]json.RawMessage
	if r.method != http.MethodPut || r.status != http.StatusOK || len(r.body) > r.limit || json.Unmarshal(r.body, &only) != nil {
		return object{}, false
	}
	o, err := parseObject(only[0], r.limit)
	return o, err == nil
}

// readReport takes the fields of an error's body into e. It keeps e's description if the body has none.
func (r *reply) readReport(o object, e *Error) {
	e.Code = r.sanitize(o.string("error"), maxCode)
	e.Description = cmp.Or(r.sanitize(o.string("description"), maxDescription), e.Description)
	e.Damage = readDamage(o)
}

// malformed is the error for a reply whose status says success and whose body cannot be used.
func (r *reply) malformed(why error) *Error {
	return &Error{
		Kind:        classify(r.method, r.version, r.status, ""),
		Status:      r.status,
		Description: why.Error(),
		RetryAfter:  r.retryAfter(),
	}
}

// failure is the error for a reply whose status is not a success. The status decides its kind,
// except that only the broker can say whether a resource exists: a proxy's page with the status 404,
// 409 or 410 is no evidence.
func (r *reply) failure() *Error {
	e := &Error{Status: r.status, RetryAfter: r.retryAfter()}
	o, err := parseObject(r.body, min(r.limit, maxBodyBytes))
	if err == nil && r.status >= 300 {
		r.readReport(o, e)
	}
	e.Kind = classify(r.method, r.version, r.status, unquote(o.fields["error"]))

	switch location := r.header.Get("Location"); {
	case (e.Kind == NotFound || e.Kind == Gone || e.Kind == Conflict) && r.form() != formBroker:
		r.reclassifyProxyReply(e)
	case r.status/100 == 3 && location != "":
		e.Description = "the broker redirects to " + r.redirectTarget(location) + ", and redirects are not followed; check the URL"
	case errors.Is(err, errHTML), err != nil && len(r.body) > min(r.limit, maxBodyBytes):
		e.Description = "the reply " + err.Error()
	case r.status < 300:
		e.Description = "the standard does not allow this status in reply to this " + r.method
	case e.Description != "":
	case e.Kind == Unauthorized:
		e.Description = "the broker did not accept the credentials"
	case e.Kind == VersionRefused:
		e.Description = "the broker does not accept API version " + r.version.String()
	default:
		e.Description = cmp.Or(http.StatusText(r.status), "the broker gave no reason")
	}
	return e
}

// reclassifyProxyReply changes the kind of a 404, 409 or 410 that may be a proxy's, so that it proves nothing about the resource.
func (r *reply) reclassifyProxyReply(e *Error) {
	e.Kind = Refused
	if r.method == http.MethodPut && r.status == http.StatusConflict {
		e.Kind = Garbled // Some brokers answer a repeated create so, and then the resource exists.
	}
	form := r.form()
	e.Description = "the reply is " + string(form) + " rather than a broker's JSON, so it proves nothing; check the URL, and any proxy in front of the broker"
	if r.method == http.MethodDelete && r.status != http.StatusConflict && form == formText {
		e.Description += ". If this is how the broker confirms a deletion, an operator can set lenientDelete on it"
	}
}

// redirectTarget leaves out the parts of a URL in which a login page carries tokens.
func (r *reply) redirectTarget(location string) string {
	u, err := url.Parse(location)
	if err != nil {
		return "an address that is not valid"
	}
	path, _, _ := strings.Cut(u.Path, ";")
	target := url.URL{Scheme: u.Scheme, Host: u.Host, Path: path}
	return cmp.Or(r.sanitize(target.String(), 256), "the same path")
}

// sanitize makes a broker's text safe to show. It redacts twice, since cleaning can join a secret's halves.
func (r *reply) sanitize(s string, maxBytes int) string {
	s = text.Clean(text.Redact(s, r.secrets...), math.MaxInt)
	return text.Clean(text.Redact(s, r.secrets...), maxBytes)
}

// retryAfter reads Retry-After, up to a day. A date counts from the broker's own clock if it shows one.
func (r *reply) retryAfter() time.Duration {
	value := r.header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(r.header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(at.Sub(now), 0), maxRetryAfter)
}
