package actions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// A Draft is an object that has been validated, and is ready for [Client.Submit].
type Draft struct {
	Ref Ref
	// Object is the instance, binding or broker to write. Submit updates it with the API server's response.
	Object client.Object
	// Secret holds the secret parameters, and is nil if none was entered. Object owns it.
	Secret *corev1.Secret
	// Caveats are warnings for the user, such as what could not be checked.
	Caveats []string

	// before is the instance that the draft changes, or nil. replaces is the Secret that the instance no longer needs.
	before   *v1.ServiceInstance
	replaces *corev1.Secret
}

func newDraft(obj client.Object, kind string) (*Draft, error) {
	obj.GetObjectKind().SetGroupVersionKind(v1.GroupVersion.WithKind(kind))
	if len(validation.IsDNS1123Subdomain(obj.GetName())) > 0 {
		return nil, fmt.Errorf("%q cannot be a name: use up to 253 lower-case letters, digits, '-' and '.', with a letter or a digit at each end", obj.GetName())
	}
	return &Draft{Ref: RefOf(obj), Object: obj}, nil
}

// Manifest returns a new object as YAML to apply or commit. It holds no secret: a comment names
// the Secret that it needs.
func (d *Draft) Manifest() (string, error) {
	manifest, err := yaml.Marshal(d.Object)
	if d.Secret == nil {
		return string(manifest), err
	}
	return fmt.Sprintf("# Create Secret %s, whose key %s holds the secret parameters as a JSON object.\n%s", d.Secret.Name, parametersKey, manifest), err
}

// Submit creates or changes a draft's object, and does not wait. If it fails, nothing has changed.
func (c *Client) Submit(ctx context.Context, d *Draft) error {
	if d.Secret == nil {
		return c.write(ctx, d, d.Object)
	}
	if err := c.DryRun().write(ctx, d, d.Object.DeepCopyObject().(client.Object)); err != nil {
		return err
	}
	secret := d.Secret.DeepCopy()
	if err := c.api.Create(ctx, secret); err != nil {
		return explain(err, "create a Secret for the secret parameters of "+d.Ref.String(), c.adminOf(d.Ref))
	}
	if err := c.write(ctx, d, d.Object); err != nil || c.dryRun {
		// After a time-out or a server error the object may have been stored, and would then need the Secret.
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Code < 500 {
			_ = c.api.Delete(context.WithoutCancel(ctx), secret) // The first error is the one to report.
		}
		return err
	}
	return c.setOwner(ctx, d, secret)
}

// setOwner makes the draft's object own a Secret, so that both are deleted together.
func (c *Client) setOwner(ctx context.Context, d *Draft, secret *corev1.Secret) error {
	gvk, err := c.api.GroupVersionKindFor(d.Object)
	if err != nil {
		return err
	}
	patch := client.MergeFrom(secret.DeepCopy())
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: d.Ref.Name, UID: d.Object.GetUID()}}
	if err := c.api.Patch(ctx, secret, patch); err != nil {
		d.Caveats = append(d.Caveats, fmt.Sprintf("Secret %s will outlast %s: %v", secret.Name, d.Ref, err))
	}
	return nil
}

func (c *Client) write(ctx context.Context, d *Draft, obj client.Object) error {
	if d.before != nil {
		return c.patchSpec(ctx, d, obj.(*v1.ServiceInstance))
	}
	err := c.api.Create(ctx, obj)
	switch {
	case apierrors.IsAlreadyExists(err):
		return reword(err, "%s exists already; choose another name, or see: chandler describe %s %s -n %s", d.Ref, d.Ref.Kind, d.Ref.Name, d.Ref.Namespace)
	case apierrors.IsNotFound(err):
		return c.noNamespace(ctx, err, d.Ref.Namespace)
	}
	return explain(err, "create "+d.Ref.String(), c.adminOf(d.Ref))
}

// patchSpec writes an instance's spec, unless the spec has changed since it was read. It tests the generation, because the
// resource version also changes with every write of the status.
func (c *Client) patchSpec(ctx context.Context, d *Draft, instance *v1.ServiceInstance) error {
	spec, err := json.Marshal(instance.Spec)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"test","path":"/metadata/generation","value":%d},`+
		`{"op":"replace","path":"/spec","value":%s}]`, d.before.UID, d.before.Generation, spec)
	if err = c.api.Patch(ctx, instance, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		if changed := c.checkUnchanged(ctx, d.before); changed != nil {
			return reword(err, "%v", changed)
		}
		return explain(err, "change "+d.Ref.String(), c.adminOf(d.Ref))
	}
	if d.replaces != nil && !c.dryRun {
		if err := c.api.Delete(ctx, d.replaces, client.Preconditions{UID: &d.replaces.UID}); client.IgnoreNotFound(err) != nil {
			d.Caveats = append(d.Caveats, fmt.Sprintf("Secret %s is no longer used, and could not be deleted: %v", d.replaces.Name, err))
		}
	}
	return nil
}

// checkUnchanged fails if an object's spec has changed since the user saw it.
func (c *Client) checkUnchanged(ctx context.Context, was client.Object) error {
	is, err := c.Get(ctx, RefOf(was))
	if err == nil && (is.GetUID() != was.GetUID() || is.GetGeneration() != was.GetGeneration()) {
		return fmt.Errorf("%s changed meanwhile, so nothing was done; try again", RefOf(was))
	}
	return err
}

// CheckName returns an error if a name is not valid for an instance or a binding.
func CheckName(name string) error {
	_, err := newDraft(&v1.ServiceInstance{ObjectMeta: metav1.ObjectMeta{Name: name}}, "ServiceInstance")
	return err
}

// DraftBroker makes a draft of a new broker.
func DraftBroker(namespace, name string, spec v1.ServiceBrokerSpec) (*Draft, error) {
	return newDraft(&v1.ServiceBroker{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}, "ServiceBroker")
}

// CreationCaveats returns a warning if the user may not create objects of a kind in a namespace, so that it can be shown
// before they fill in a form. It returns none if the access review fails.
func (c *Client) CreationCaveats(ctx context.Context, kind Kind, namespace string) []string {
	allowed, err := c.may(ctx, "create", v1.GroupVersion.Group, "service"+string(kind)+"s", namespace)
	if err != nil || allowed {
		return nil
	}
	return []string{fmt.Sprintf("you may not create %ss in namespace %s; copy this as YAML for someone who may, such as %s",
		kind, namespace, c.adminOf(Ref{Namespace: namespace}))}
}
