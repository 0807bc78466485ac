package osb

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Kind says what a failure proves about the state of the broker.
type Kind int

const (
	// Unknown proves nothing: the request may have taken effect, or may do so yet. It covers
	// time-outs, lost connections, a gateway's errors, and every error that is not an [Error].
	Unknown Kind = iota
	// Failed means that the broker handled the request and did not give a usable success.
	// A create may have left something behind; an update changed nothing.
	Failed
	// Garbled means a reply that is neither success nor failure, such as a redirect or a 200
	// that cannot be read. What it was about may exist, and may be older than the request.
	Garbled
	// Unreachable means that the request was not received.
	Unreachable
	// Busy means that nothing changed, and that the same request may pass later.
	Busy
	// Refused means that nothing changed, and that the request is at fault.
	Refused
	// Unauthorized means that the broker did not accept the platform's credentials.
	Unauthorized
	// Conflict means that the id is in use with other attributes.
	Conflict
	// NotFound means that the broker does not know the path. It does not prove a deletion.
	NotFound
	// Gone means that the instance or binding does not exist.
	Gone
	// VersionRefused means that the broker does not speak the API version.
	VersionRefused
)

var kindNames = [...]string{
	"unknown", "failed", "garbled", "unreachable", "busy", "refused",
	"unauthorized", "conflict", "not found", "gone", "version refused",
}

// String returns the kind in lower-case words.
func (k Kind) String() string {
	if k < 0 || int(k) >= len(kindNames) {
		return kindNames[Unknown]
	}
	return kindNames[k]
}

// The error codes that the standard defines.
const (
	CodeAsyncRequired           = "AsyncRequired"
	CodeConcurrencyError        = "ConcurrencyError"
	CodeMaintenanceInfoConflict = "MaintenanceInfoConflict"
	CodeRequiresApp             = "RequiresApp"
)

// Error is a failure whose meaning is known.
type Error struct {
	Kind Kind
	// Code is the broker's one-word name for the error, if any.
	Code string
	// Description is shown to the user, so it must hold no secret.
	Description string
	// Status is the HTTP status that a [Client] received, or zero. A Provider need not set it.
	Status int
	// RetryAfter is how long to wait before trying again. Zero leaves it to the platform.
	RetryAfter time.Duration
	Damage
	// Err is the cause, if any. It is logged, and never shown to the user or sent to the platform.
	Err error
}

// Errorf returns an [Error] of the given kind with a formatted description.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Description: fmt.Sprintf(format, args...)}
}

// Error returns the status, code, description and cause, where there are any.
func (e *Error) Error() string {
	var parts []string
	if e.Status != 0 {
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Status, e.Code)))
	} else if e.Code != "" {
		parts = append(parts, e.Code)
	}
	if e.Description != "" {
		parts = append(parts, e.Description)
	}
	if e.Err != nil {
		parts = append(parts, e.Err.Error())
	}
	if len(parts) == 0 {
		return e.Kind.String()
	}
	return strings.Join(parts, ": ")
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// KindOf returns the kind of the [Error] in err's chain, or [Unknown] if there is none.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return Unknown
}
