package actions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// annotate sets an annotation, or removes it if value is nil. It fails if the object has been replaced by another of that name.
func (c *Client) annotate(ctx context.Context, obj client.Object, key string, value *string) error {
	type metadata struct {
		UID         types.UID          `json:"uid"`
		Annotations map[string]*string `json:"annotations"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {obj.GetUID(), map[string]*string{key: value}}})
	if err != nil {
		return err
	}
	return c.api.Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch))
}

// Retry asks the controller to try an object again now. For a broker, it refreshes the catalog.
func (c *Client) Retry(ctx context.Context, ref Ref) error {
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return err
	}
	err = c.annotate(ctx, obj, v1.RetryAnnotation, new(time.Now().UTC().Format(time.RFC3339Nano)))
	return explain(err, "retry "+ref.String(), c.adminOf(ref))
}

// claimable reports whether an object needs a claim, or was restored so recently that the controller has not yet checked
// it. Claiming an object that this cluster already holds does nothing.
func claimable(obj client.Object) bool {
	rec, ok := record.Of(obj)
	reason := condition.Reason(condition.Headline(record.StatusOf(obj).CommonStatus).Reason)
	return ok && (reason == condition.HeldElsewhere || rec.Holder.UID != string(obj.GetUID()))
}

func (c *Client) claim(ctx context.Context, ref Ref, obj client.Object) error {
	err := c.annotate(ctx, obj, v1.ClaimAnnotation, new(string(obj.GetUID())))
	return explain(err, "claim "+ref.String(), "someone who may patch and claim "+ref.Kind.resource()+", such as an operator,")
}

// Claim takes over an instance or a binding that was restored from another cluster. It reports
// false if this cluster holds it already.
func (c *Client) Claim(ctx context.Context, ref Ref) (bool, error) {
	if ref.Kind == Broker {
		return false, errors.New("a broker needs no claim; it works in any cluster")
	}
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return false, err
	}
	if _, ok := record.Of(obj); !ok && record.Encoded(obj) != "" {
		return false, fmt.Errorf("%s cannot be claimed: it is a copy, or its record cannot be read; see: kubectl describe %s %s -n %s",
			ref, ref.Kind.resource(), ref.Name, ref.Namespace)
	}
	if !claimable(obj) {
		return false, nil
	}
	err = c.claim(ctx, ref, obj)
	return err == nil, err
}

// ClaimAll claims every object that needs it in a namespace, or in all namespaces if the name is empty.
// It stops at the first failure, and returns what it has claimed until then.
func (c *Client) ClaimAll(ctx context.Context, namespace string) (claimed []Ref, err error) {
	var objects []client.Object
	for _, list := range []client.ObjectList{&v1.ServiceInstanceList{}, &v1.ServiceBindingList{}} {
		items, err := listOf[client.Object](ctx, c, list, "instances and bindings", namespace, "")
		if err != nil {
			return nil, err
		}
		objects = append(objects, items...)
	}
	for _, obj := range objects {
		if !claimable(obj) {
			continue
		}
		if err := c.claim(ctx, RefOf(obj), obj); err == nil {
			claimed = append(claimed, RefOf(obj))
		} else if !apierrors.IsNotFound(err) {
			return claimed, err
		}
	}
	return claimed, nil
}

// Rotate asks for a binding's credentials to be replaced, and does not wait.
func (c *Client) Rotate(ctx context.Context, ref Ref) error {
	if ref.Kind != Binding {
		return fmt.Errorf("%s has no credentials to rotate; name a binding", ref)
	}
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return err
	}
	if obj.GetDeletionTimestamp() != nil {
		return fmt.Errorf("%s is being deleted, and gets no new credentials; create it again once it has gone", ref)
	}
	err = c.annotate(ctx, obj, v1.RotateAnnotation, new(time.Now().UTC().Format(time.RFC3339Nano)))
	return explain(err, "rotate "+ref.String(), c.adminOf(ref))
}
