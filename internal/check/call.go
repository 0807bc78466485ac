package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"mime"
	"net/http"
	"time"

	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	maxBrokerMessage = 400
	firstPause       = 50 * time.Millisecond
	lastPause        = 5 * time.Second
)

// reply is the answer to one call, both as it was sent and as the client read it.
type reply struct {
	osb.Result
	err error
	// status is zero if there was no answer.
	status int
	header http.Header
	// fields is nil unless the body is a JSON object.
	fields map[string]json.RawMessage
	// call names the request. detail is the redacted text of the error.
	call, detail string
}

func (r reply) String() string {
	s := r.call + " got no answer"
	if r.status != 0 {
		s = fmt.Sprintf("%s was answered with %d", r.call, r.status)
	}
	if r.detail != "" && r.detail != http.StatusText(r.status) {
		s += ": " + r.detail
	}
	return s
}

func (r reply) is(kind osb.Kind) bool { return r.err != nil && osb.KindOf(r.err) == kind }

// refused reports a 4xx, which proves that nothing changed.
func (r reply) refused() bool { return r.status/100 == 4 }

func (r reply) code() (code string) {
	_ = json.Unmarshal(r.fields["error"], &code) // Anything but a string is no code.
	return code
}

// call makes one call through the client, and tests the rules that apply to every reply.
func (c *checker) call(name string, about osb.Ref, do func() (osb.Result, error)) reply {
	c.recorder.reset()
	result, err := do()
	r := reply{Result: result, err: err, call: name, status: c.recorder.status, header: c.recorder.header}
	body := bytes.TrimSpace(text.Decode(c.recorder.body))
	_ = json.Unmarshal(body, &r.fields) // The client's error covers a body that is not an object.
	c.addSecrets(parameters.Leaves(r.fields["credentials"]))

	if e, ok := errors.AsType[*osb.Error](err); ok {
		r.RetryAfter = e.RetryAfter
		r.detail = c.sanitize((&osb.Error{Code: e.Code, Description: e.Description, Err: e.Err}).Error())
		if about.BindingID != "" && r.status >= http.StatusInternalServerError {
			r.detail = withheld
		}
	}
	if r.fields != nil {
		label, _, _ := mime.ParseMediaType(r.header.Get("Content-Type")) // A broken one reads as none.
		c.expect(contentType, label == "application/json", "JSON came with the type %q", c.sanitize(label))
	}
	// A 401, 403, 404 or 410 often comes from a proxy or a framework, and its status is enough, so it needs no JSON body.
	if r.status >= http.StatusBadRequest && !r.is(osb.Unauthorized) && r.status != http.StatusNotFound && r.status != http.StatusGone {
		c.expect(errorBody, r.fields != nil, "the body of a %d is no JSON object", r.status)
	}
	return r
}

// withheld replaces a broker's message about a binding that failed. The message may quote credentials that the broker
// never returned, which therefore cannot be redacted.
const withheld = "(the broker's message is left out, as it may hold credentials)"

func (c *checker) addSecrets(secrets []string) {
	for _, secret := range secrets {
		c.secrets = append(c.secrets, secret, text.Clean(secret, math.MaxInt))
	}
}

// sanitize makes a broker's message safe to show. The client has already redacted the login.
func (c *checker) sanitize(message string) string {
	return text.Clean(text.Redact(message, c.secrets...), maxBrokerMessage)
}

// backoff spaces out repeated calls, until a deadline.
type backoff struct {
	deadline time.Time
	step     time.Duration
}

func newBackoff(limit time.Duration) *backoff { return &backoff{time.Now().Add(limit), firstPause} }

// pause waits at least as long as the broker asked, but not past the deadline. It reports whether to try again.
func (p *backoff) pause(ctx context.Context, retryAfter time.Duration) bool {
	left := time.Until(p.deadline)
	if left <= 0 {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(min(max(p.step, retryAfter), left)):
		p.step = min(2*p.step, lastPause)
		return true
	}
}

// retryWhileBusy repeats a call for as long as the broker answers that it is busy.
func (c *checker) retryWhileBusy(ctx context.Context, send func() reply) reply {
	for retry := newBackoff(c.opts.Wait); ; {
		if r := send(); !r.is(osb.Busy) || !retry.pause(ctx, r.RetryAfter) {
			return r
		}
	}
}
