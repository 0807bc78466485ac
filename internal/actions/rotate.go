package actions

import (
	"context"
	"fmt"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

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
	return explain(err, "rotate "+ref.String(), c.keeperOf(ref))
}
