package osb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/chandler-catalog/chandler/internal/text"
)

// resultBody answers a change, or the fetch of an instance.
type resultBody struct {
	Operation    string            `json:"operation,omitempty"`
	ServiceID    string            `json:"service_id,omitempty"`
	PlanID       string            `json:"plan_id,omitempty"`
	DashboardURL string            `json:"dashboard_url,omitempty"`
	Maintenance  MaintenanceInfo   `json:"maintenance_info,omitzero"`
	Parameters   json.RawMessage   `json:"parameters,omitempty"`
	Metadata     *InstanceMetadata `json:"metadata,omitempty"`
}

// reportBody answers a poll, or describes an error.
type reportBody struct {
	State            State  `json:"state,omitempty"`
	Code             string `json:"error,omitempty"`
	Description      string `json:"description,omitempty"`
	InstanceUsable   *bool  `json:"instance_usable,omitempty"`
	UpdateRepeatable *bool  `json:"update_repeatable,omitempty"`
}

func (b reportBody) with(d Damage) reportBody {
	if d.InstanceUnusable {
		b.InstanceUsable = new(false)
	}
	if d.UpdateUnrepeatable {
		b.UpdateRepeatable = new(false)
	}
	return b
}

// standardTime encodes in the one form that the standard allows: UTC, to a tenth of a second.
type standardTime struct{ time.Time }

func (t standardTime) MarshalJSON() ([]byte, error) {
	return t.UTC().AppendFormat(nil, `"2006-01-02T15:04:05.0Z"`), nil
}

func (x *exchange) successStatus(outcome Outcome) int {
	switch {
	case outcome == Accepted:
		return http.StatusAccepted
	case outcome == Done && x.r.Method == http.MethodPut:
		return http.StatusCreated
	default:
		return http.StatusOK
	}
}

func (x *exchange) sendInstanceResult(res InstanceResult) error {
	return x.sendResult(res.Result, resultBody{DashboardURL: res.DashboardURL, Metadata: res.Metadata})
}

func (x *exchange) sendResult(res Result, body resultBody) error {
	if res.Outcome == Accepted {
		if !x.async {
			return &Error{
				Kind:        Failed,
				Code:        CodeAsyncRequired,
				Description: "the work was started but cannot finish at once; send accepts_incomplete=true",
				Err:         errors.New("the provider returned Accepted, though the request did not accept incomplete work"),
			}
		}
		if utf8.RuneCountInString(res.Operation) > maxOperationChars {
			return fmt.Errorf("the provider's operation is longer than the limit of %d characters", maxOperationChars)
		}
		body.Operation = res.Operation
	}
	return x.send(x.successStatus(res.Outcome), res.RetryAfter, body)
}

func (x *exchange) sendBinding(status int, retryAfter time.Duration, b Binding) error {
	if got := typeOf(bytes.TrimSpace(b.Credentials)); got != jsonObject && got != jsonNull {
		return errors.New("the provider's credentials are not a JSON object")
	}
	b = x.readable().binding(b)
	type metadata struct {
		ExpiresAt   standardTime `json:"expires_at,omitzero"`
		RenewBefore standardTime `json:"renew_before,omitzero"`
	}
	return x.send(status, retryAfter, struct {
		Binding
		Metadata metadata `json:"metadata,omitzero"`
	}{b, metadata{standardTime{b.Metadata.ExpiresAt}, standardTime{b.Metadata.RenewBefore}}})
}

func (x *exchange) send(status int, retryAfter time.Duration, body any) error {
	data, err := encode(body)
	if err != nil {
		return fmt.Errorf("encoding the provider's reply: %w", err)
	}
	x.w.Header().Set("Cache-Control", "no-store")
	x.write(status, retryAfter, data)
	return nil
}

func (x *exchange) write(status int, retryAfter time.Duration, body []byte) {
	header := x.w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	if retryAfter > 0 {
		header.Set("Retry-After", strconv.FormatInt(int64((retryAfter-1)/time.Second)+1, 10))
	}
	x.w.WriteHeader(status)
	_, _ = x.w.Write(body) // If this fails, the platform has disconnected and will ask again.
}

// fail answers with an error, and logs what the answer leaves out.
func (h *handler) fail(x *exchange, err error, attrs ...slog.Attr) {
	e, _ := errors.AsType[*Error](err)
	if e == nil {
		e = &Error{Kind: Failed, Description: "the broker had an internal error; see its log"}
	}
	status, code := x.errorStatus(e)
	if status >= 500 || e.Err != nil {
		// fmt survives an Error method that panics, as that of a nil *Error does.
		cause := text.Redact(fmt.Sprint(err), h.opts.Password, h.opts.Token)
		h.opts.Logger.LogAttrs(x.r.Context(), slog.LevelError, "Broker request failed", append(attrs,
			slog.String("method", x.r.Method),
			slog.String("path", text.Clean(x.r.URL.EscapedPath(), 512)),
			slog.String("requestIdentity", text.Clean(x.r.Header.Get(headerIdentity), 128)),
			slog.Int("status", status),
			slog.String("error", text.Clean(cause, maxDescription)))...)
	}
	if status == http.StatusUnauthorized {
		challenge := `Basic realm="broker"`
		if h.opts.Token != "" && !h.takesBasic() {
			challenge = `Bearer realm="broker"`
		}
		x.w.Header().Set("WWW-Authenticate", challenge)
	}
	report := reportBody{Code: code, Description: e.Description}.with(x.readable().damage(e.Damage))
	if status == http.StatusOK {
		// Any object would be read as a success. In an array it is malformed, and still tells the user the cause.
		_ = x.send(status, e.RetryAfter, []reportBody{report}) // Strings always encode.
		return
	}
	_ = x.send(status, e.RetryAfter, report)
}

var statusOfKind = map[Kind]int{
	Unknown: http.StatusGatewayTimeout,
	Failed:  http.StatusInternalServerError,
	// Not a malformed 200, as for a create: Service Catalog takes any 200 to a DELETE for a deletion.
	Garbled:        http.StatusMultipleChoices,
	Unreachable:    http.StatusRequestTimeout,
	Busy:           http.StatusTooManyRequests,
	Refused:        http.StatusBadRequest,
	Unauthorized:   http.StatusUnauthorized,
	Conflict:       http.StatusConflict,
	NotFound:       http.StatusNotFound,
	Gone:           http.StatusGone,
	VersionRefused: http.StatusPreconditionFailed,
}

// errorStatus is the inverse of classify.
func (x *exchange) errorStatus(e *Error) (status int, code string) {
	switch {
	case e.Status >= 400 && e.Status < 600 && classify(x.r.Method, x.version, e.Status, e.Code) == e.Kind:
		return e.Status, e.Code
	case e.Kind == Garbled && x.r.Method == http.MethodPut:
		// By the standard, a malformed 200 is a failure after which a platform deletes nothing. Cloud Foundry deletes after a 3xx.
		return http.StatusOK, e.Code
	case e.Kind == Busy && (e.Code == "" || e.Code == CodeConcurrencyError):
		return http.StatusUnprocessableEntity, CodeConcurrencyError
	case e.Kind == Refused && (e.Code == CodeAsyncRequired || e.Code == CodeMaintenanceInfoConflict || e.Code == CodeRequiresApp):
		return http.StatusUnprocessableEntity, e.Code
	case e.Kind == Unreachable && classify(x.r.Method, x.version, http.StatusRequestTimeout, "") != Unreachable:
		// An old platform answers a 408 with a deletion.
		return http.StatusTooManyRequests, e.Code
	}
	return cmp.Or(statusOfKind[e.Kind], statusOfKind[Unknown]), e.Code
}
