// Package control keeps what a binding owns in the cluster, with one small function for each thing.
//
// Chandler's own Secret, Service and Ingress are kept so, and a program that embeds Chandler can
// add more through chandler.Options.
package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/osb"
)

// maxPasses bounds a run. A pass after the first is needed only where one function's change
// gives another work.
const maxPasses = 5

// A Function keeps one thing as it should be. It is made for one reconcile and then dropped, so
// it keeps nothing between them. It returns its errors: a failed list is never an empty list.
type Function interface {
	// Describe names the thing, as in `Secret "orders"`.
	Describe() string
	// Sense reads the thing as it is.
	Sense(ctx context.Context) error
	// Compare reports whether what Sense read calls for a response.
	Compare() bool
	// Respond puts the thing right.
	Respond(ctx context.Context) error
	// Cleanup removes the thing, and reports whether it is gone. Sense is not called first.
	Cleanup(ctx context.Context) (done bool, err error)
}

// A Factory makes the function for one reconcile of a binding, or returns nil if it has none.
type Factory func(Binding) Function

// Binding is what a [Factory] works from.
type Binding struct {
	// Object must not be changed.
	Object *v1.ServiceBinding
	// Reply is the broker's reply for the credentials in use. During clean-up it may be empty.
	Reply osb.Binding
	// Client reads from the API server, not from a cache, and has the controller's rights.
	Client client.Client
}

// Run repeats the functions, in order, until a pass changes nothing. A function that fails sits
// out the rest of the run and stops no other. The error names each that failed or would not settle.
func Run(ctx context.Context, functions ...Function) error {
	var failures []error
	functions = slices.Clone(functions)
	for pass, changed := 1, true; changed; pass++ {
		changed = false
		for i, f := range functions {
			if f == nil {
				continue
			}
			acted, err := step(ctx, f, pass > maxPasses)
			if changed = changed || acted; err != nil {
				failures, functions[i] = append(failures, fmt.Errorf("%s: %w", f.Describe(), err)), nil
			}
		}
	}
	return errors.Join(failures...)
}

func step(ctx context.Context, f Function, last bool) (acted bool, err error) {
	defer rescue(&err)
	if err := f.Sense(ctx); err != nil || !f.Compare() {
		return false, err
	}
	if last {
		return false, fmt.Errorf("still not settled after %d passes; something else may be changing it", maxPasses)
	}
	err = f.Respond(ctx)
	return err == nil, err
}

// Cleanup removes what the functions keep, last first. It stops at the first that is not done,
// and returns its description. An empty description and no error mean that all is gone.
func Cleanup(ctx context.Context, functions ...Function) (waitingFor string, err error) {
	for _, f := range slices.Backward(functions) {
		if f == nil {
			continue
		}
		if done, err := cleanup(ctx, f); err != nil {
			return f.Describe(), fmt.Errorf("%s: %w", f.Describe(), err)
		} else if !done {
			return f.Describe(), nil
		}
	}
	return "", nil
}

func cleanup(ctx context.Context, f Function) (done bool, err error) {
	defer rescue(&err)
	return f.Cleanup(ctx)
}

// rescue keeps a panic from costing the reconcile its record. The value may hold credentials,
// so only its type is told.
func rescue(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panicked with a %T", value)
	}
}
