package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"net/http"
	"time"

	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	maxQuoted  = 400
	firstPause = 50 * time.Millisecond
	lastPause  = 5 * time.Second
)

// tap lies under the client, which forgives much, and keeps what the broker really sent.
type tap struct {
	next http.RoundTripper
	// edit, if set, changes the headers of each request.
	edit func(http.Header)

	status int
	header http.Header
	body   []byte
}

func (t *tap) Write(p []byte) (int, error) {
	t.body = append(t.body, p...)
	return len(p), nil
}

func (t *tap) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.edit != nil {
		req = req.Clone(req.Context())
		t.edit(req.Header)
	}
	t.forget()
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	t.status, t.header = resp.StatusCode, resp.Header
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.TeeReader(resp.Body, t), resp.Body}
	return resp, nil
}

func (t *tap) forget() { t.status, t.header, t.body = 0, nil, nil }

// reply is the answer to one call, both as it was sent and as the client read it.
type reply struct {
	osb.Result
	err error
	// status is zero if there was no answer.
	status int
	header http.Header
	// fields is nil unless the body is a JSON object.
	fields map[string]json.RawMessage
	// call names the request, and said is what may be shown of the error.
	call, said string
}

func (r reply) String() string {
	s := r.call + " got no answer"
	if r.status != 0 {
		s = fmt.Sprintf("%s was answered with %d", r.call, r.status)
	}
	if r.said != "" && r.said != http.StatusText(r.status) {
		s += ": " + r.said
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

// call makes one call through the client, and tries the rules that hold for every reply.
func (c *checker) call(name string, about osb.Ref, do func() (osb.Result, error)) reply {
	c.tap.forget()
	result, err := do()
	r := reply{Result: result, err: err, call: name, status: c.tap.status, header: c.tap.header}
	body := bytes.TrimSpace(text.Decode(c.tap.body))
	_ = json.Unmarshal(body, &r.fields) // The client has said what is wrong with it.
	c.hide(parameters.Leaves(r.fields["credentials"]))

	if e, ok := errors.AsType[*osb.Error](err); ok {
		r.RetryAfter = e.RetryAfter
		r.said = c.quote((&osb.Error{Code: e.Code, Description: e.Description, Err: e.Err}).Error())
		if about.BindingID != "" && r.status >= http.StatusInternalServerError {
			r.said = withheld
		}
	}
	if r.fields != nil {
		label, _, _ := mime.ParseMediaType(r.header.Get("Content-Type")) // A broken one reads as none.
		c.expect(contentType, label == "application/json", "JSON came with the type %q", c.quote(label))
	}
	// A login or a route is often refused by a proxy or a framework, and says all with its status.
	if r.status >= http.StatusBadRequest && !r.is(osb.Unauthorized) && r.status != http.StatusNotFound && r.status != http.StatusGone {
		c.expect(errorBody, r.fields != nil, "the body of a %d is no JSON object", r.status)
	}
	return r
}

// withheld stands for what a broker says when it fails over a binding, which may quote
// credentials that it never sent, and that therefore cannot be struck out.
const withheld = "(the broker's words are left out, as they may hold credentials)"

func (c *checker) hide(secrets []string) {
	for _, secret := range secrets {
		c.secrets = append(c.secrets, secret, text.Clean(secret, math.MaxInt))
	}
}

// quote makes the broker's words fit to show. The client has struck out the login.
func (c *checker) quote(words string) string {
	return text.Clean(text.Redact(words, c.secrets...), maxQuoted)
}

// pacer spaces out the calls of one wait.
type pacer struct {
	deadline time.Time
	step     time.Duration
}

func newPacer(limit time.Duration) *pacer { return &pacer{time.Now().Add(limit), firstPause} }

// pause waits at least as long as the broker asked, and reports whether to go on.
func (p *pacer) pause(ctx context.Context, asked time.Duration) bool {
	left := time.Until(p.deadline)
	if left <= 0 {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(min(max(p.step, asked), left)):
		p.step = min(2*p.step, lastPause)
		return true
	}
}

// patiently repeats a call for as long as the broker says that it is busy.
func (c *checker) patiently(ctx context.Context, send func() reply) reply {
	for pace := newPacer(c.Wait); ; {
		if r := send(); !r.is(osb.Busy) || !pace.pause(ctx, r.RetryAfter) {
			return r
		}
	}
}
