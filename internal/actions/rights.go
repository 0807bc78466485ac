package actions

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// CreationCaveats warns, before a person fills in a form, that they may not create objects of a
// kind in a namespace. If the cluster does not say, there is no warning.
func (c *Client) CreationCaveats(ctx context.Context, kind Kind, namespace string) []string {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: "create", Group: v1.GroupVersion.Group, Resource: "service" + string(kind) + "s",
		},
	}}
	if c.api.Create(ctx, review) != nil || review.Status.Allowed {
		return nil
	}
	return []string{fmt.Sprintf("you may not create %ss in namespace %s; copy this as YAML for someone who may, such as %s",
		kind, namespace, c.keeperOf(Ref{Namespace: namespace}))}
}
