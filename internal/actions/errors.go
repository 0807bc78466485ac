package actions

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/chandler-catalog/chandler/internal/catalog"
)

func (c *Client) noNamespace(ctx context.Context, cause error, namespace string) error {
	names, _ := c.Namespaces(ctx) // A failure only means no suggestion.
	flag := "-n"
	if namespace == c.globalNamespace {
		flag = "--global-namespace"
	}
	return reword(cause, "namespace %q does not exist%s Check %s, or create it first", namespace, catalog.Suggestion(namespace, names), flag)
}

// operator describes, for an error message, who may work with receipts and global brokers.
func (c *Client) operator() string {
	return "an operator, with rights in namespace " + c.globalNamespace + ","
}

// adminOf describes, for an error message, who may change an object.
func (c *Client) adminOf(ref Ref) string {
	if ref.Namespace == c.globalNamespace {
		return c.operator()
	}
	return "an admin of namespace " + ref.Namespace
}

// A rewordedError replaces an error's message, and still unwraps to that error.
type rewordedError struct {
	message string
	cause   error
}

func (e *rewordedError) Error() string { return e.message }

func (e *rewordedError) Unwrap() error { return e.cause }

func reword(cause error, format string, args ...any) error {
	return &rewordedError{fmt.Sprintf(format, args...), cause}
}

// explain rewrites an API error for the user. do is what was attempted, and who is a person with the right to do it.
func explain(err error, do, who string) error {
	if err == nil {
		return nil
	}
	if _, reason, byPolicy := strings.Cut(err.Error(), "denied request: "); byPolicy {
		return reword(err, "cannot %s: %s", do, reason)
	}
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		return reword(err, "the cluster does not answer (%v); check --kubeconfig and --context", unreachable.Err)
	}
	switch {
	case meta.IsNoMatchError(err):
		return reword(err, "Chandler is not installed in this cluster; check --context, or install it with the Helm chart, or by running: chandler controller")
	case apierrors.IsUnauthorized(err):
		return reword(err, "the cluster does not accept your login; log in again, or check --context")
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return reword(err, "you may not %s; %s can do it", do, who)
	case apierrors.IsInvalid(err) && len(causesOf(err)) > 0:
		return reword(err, "cannot %s: %s", do, strings.Join(causesOf(err), "; "))
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return reword(err, "cannot %s: it changed meanwhile; run the command again", do)
	}
	return fmt.Errorf("cannot %s: %w", do, err)
}

// causesOf returns the API server's complaints about an object's fields. It skips causes that name no field.
func causesOf(err error) (causes []string) {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if cause.Field != "" && cause.Field != "<nil>" {
				causes = append(causes, cause.Field+": "+cause.Message)
			}
		}
	}
	return causes
}
