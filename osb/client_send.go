package osb

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/chandler-catalog/chandler/internal/memlimit"
)

// call is one request to a broker.
type call struct {
	method  string
	path    string
	version version
	body    *requestBody
	// async, operation and the service and plan in hints go into the query.
	async     bool
	operation string
	hints     Ref
	known     Validators
	// limit is the most bytes that the reply may have. Zero means maxBodyBytes.
	limit int
}

func (c call) query() string {
	var pairs []string
	if c.async {
		pairs = append(pairs, "accepts_incomplete=true")
	}
	for _, p := range [][2]string{{"service_id", c.hints.ServiceID}, {"plan_id", c.hints.PlanID}, {"operation", c.operation}} {
		if p[1] != "" {
			pairs = append(pairs, p[0]+"="+escape(p[1]))
		}
	}
	return strings.Join(pairs, "&")
}

// userAgent identifies this client, in every release.
const userAgent = "chandler"

func (c call) setHeaders(h http.Header) {
	h.Set(headerVersion, c.version.String())
	h.Set("Accept", "application/json")
	h.Set("User-Agent", userAgent)
	if c.body != nil {
		h.Set("Content-Type", "application/json")
	}
	if c.version >= sinceRequestIdentity {
		h.Set(headerIdentity, uuid.NewString())
	}
	if c.known.ETag != "" {
		h.Set("If-None-Match", c.known.ETag)
	}
	if c.known.LastModified != "" {
		h.Set("If-Modified-Since", c.known.LastModified)
	}
}

func (c call) request(ctx context.Context, base string) (*http.Request, error) {
	var body []byte
	if c.body != nil {
		err := c.body.normalize()
		if err != nil {
			return nil, err
		}
		if body, err = encode(c.body); err != nil {
			return nil, Errorf(Refused, "the request cannot be written as JSON")
		}
	}
	req, err := http.NewRequestWithContext(ctx, c.method, base+c.path, bytes.NewReader(body))
	if err != nil {
		return nil, &Error{Kind: Refused, Description: "the request cannot be built", Err: err}
	}
	req.URL.RawQuery = c.query()
	return req, setIdentity(req, c.version)
}

// send makes a call and returns the reply, whatever its status.
func (c *Client) send(ctx context.Context, call call) (*reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	req, err := call.request(ctx, c.base)
	if err != nil {
		return nil, err
	}
	r := &reply{method: call.method, version: call.version, limit: cmp.Or(call.limit, maxBodyBytes)}
	if limit, ok := memlimit.ReplyLimit(ctx); ok {
		r.limit = min(r.limit, limit)
	}
	if r.secrets, err = authenticate(c.auth, req); err != nil {
		kind := Unreachable
		if KindOf(err) == Unauthorized {
			kind = Unauthorized
		}
		return nil, &Error{Kind: kind, Description: "no credentials to call the broker with", Err: r.cause(err)}
	}
	if err := ctx.Err(); err != nil {
		return nil, &Error{Kind: Unreachable, Description: "the request was not sent", Err: err}
	}
	call.setHeaders(req.Header)

	// The trace is added only now, so that an Authenticator's own requests do not count as sending.
	// Calling the transport directly follows no redirect, and keeps the query out of errors.
	var d delivery
	resp, err := c.transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, d.trace())))
	if err != nil {
		e := &Error{Kind: Unknown, Description: "the connection was lost before the broker replied", Err: r.cause(err)}
		switch {
		case d.neverSent(ctx, err):
			e.Kind, e.Description = Unreachable, "cannot reach the broker at "+req.URL.Host+connectHint(err)
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			e.Description = "the broker did not reply in time (the timeout is " + c.timeout.String() + ")"
		case ctx.Err() != nil:
			e.Description = "the call was cancelled before the broker replied"
		}
		return nil, e
	}
	defer func() { _ = resp.Body.Close() }()

	r.status, r.header = resp.StatusCode, resp.Header
	if r.status < 200 {
		// The body of a 101 is a raw connection, which the context does not end.
		return r, nil
	}
	r.body, err = io.ReadAll(io.LimitReader(resp.Body, int64(r.limit)+1))
	if r.truncated = err != nil; r.truncated && r.status < 300 {
		e := &Error{Kind: Unknown, Status: r.status, Description: "the broker's reply was cut short", Err: r.cause(err)}
		if r.method == http.MethodPut && r.status == http.StatusOK {
			e.Kind = Garbled // The status alone says that the resource may be older than the request.
		}
		return nil, e
	}
	return r, nil
}

// delivery records how far a request got. Nothing is ever unset: net/http repeats some requests when a reused connection
// breaks, and a second try that cannot connect does not undo the first.
type delivery struct {
	traced, wrote atomic.Bool
	connections   atomic.Int32
}

func (d *delivery) trace() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn:          func(string) { d.traced.Store(true) },
		GotConn:          func(httptrace.GotConnInfo) { d.connections.Add(1) },
		WroteHeaderField: func(string, []string) { d.wrote.Store(true) },
	}
}

// neverSent reports whether it is certain that the broker did not receive the request.
func (d *delivery) neverSent(ctx context.Context, err error) bool {
	op, isOp := errors.AsType[*net.OpError](err)
	switch {
	case isOp && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate"):
		// Under TLS 1.3 the refusal of a client's certificate arrives after the request is written.
		return d.connections.Load() <= 1
	case d.wrote.Load():
		return false
	case d.connections.Load() > 0:
		// A cancelled call can return while another goroutine is about to write.
		return ctx.Err() == nil
	default:
		return d.traced.Load() || isOp && op.Op == "dial"
	}
}

func connectHint(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return " (its certificate is not trusted; check the URL and the CA bundle)"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return " (it does not speak TLS; check the URL's scheme and port)"
	}
	return ""
}

// safeError wraps an error whose own text is not safe to show.
type safeError struct {
	text string
	err  error
}

func (e *safeError) Error() string { return e.text }
func (e *safeError) Unwrap() error { return e.err }

func (r *reply) cause(err error) error {
	s := err.Error()
	// net/http quotes the bytes that it could not parse.
	if before, _, quotes := strings.Cut(s, `"`); quotes && strings.Contains(before, "malformed") {
		s = strings.TrimRight(before, ": ")
	}
	return &safeError{text: r.sanitize(s, maxDescription), err: err}
}
