package actions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

// A Secret that holds entered parameters has this label, whose value is the version of its layout,
// and one key with a JSON object.
const (
	parametersLabel   = "chandler.dev/parameters"
	parametersVersion = "1"
	parametersKey     = "parameters.json"
)

// A Draft is an object that is checked and ready to be written, by [Client.Submit].
type Draft struct {
	Ref Ref
	// Object is the instance, binding or broker as it will be, and after Submit as it is.
	Object client.Object
	// Secret holds the secret parameters, and is nil if none was entered. Object owns it.
	Secret *corev1.Secret
	// Caveats say what could not be checked, and what else a person should know.
	Caveats []string

	// before is the object that the draft changes, or nil. replaces is the Secret that it no longer needs.
	before   *v1.ServiceInstance
	replaces *corev1.Secret
}

func draftOf(obj client.Object, kind string) (*Draft, error) {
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

// keep puts secret parameters in a new Secret, and returns the source that reads them. A new name
// each time makes a change of them one edit of the spec, and so one update at the broker.
func (d *Draft) keep(secret rawjson.Object) []v1.ParameterSource {
	if len(secret) == 0 {
		return nil
	}
	name := strings.TrimRight(fmt.Sprintf("%.200s", d.Ref.Name), ".-") + "-parameters-" + rand.String(5)
	d.Secret = &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Ref.Namespace, Name: name, Labels: map[string]string{parametersLabel: parametersVersion}},
		Data:       map[string][]byte{parametersKey: secret.JSON()},
	}
	return []v1.ParameterSource{{SecretKeyRef: &v1.KeyReference{LocalReference: v1.LocalReference{Name: name}, Key: parametersKey}}}
}

func extensionOf(values rawjson.Object) *runtime.RawExtension {
	if len(values) == 0 {
		return nil
	}
	return &runtime.RawExtension{Raw: values.JSON()}
}

func membersOf(extension *runtime.RawExtension) rawjson.Object {
	return rawjson.ObjectOf(rawOf(extension))
}

func rawOf(inline *runtime.RawExtension) json.RawMessage {
	if inline == nil {
		return nil
	}
	return inline.Raw
}

// merged returns a draft's parameters as the controller will see them. If a source cannot be
// read, it says so in the caveats and returns false.
func (c *Client) merged(ctx context.Context, d *Draft, inline *runtime.RawExtension, from []v1.ParameterSource) (parameters.Set, bool, error) {
	var sources []parameters.Source
	for _, source := range from {
		var (
			secret    corev1.Secret
			configMap corev1.ConfigMap
			obj       client.Object = &secret
			err       error
		)
		kind, ref := "Secret", source.SecretKeyRef
		if ref == nil {
			kind, ref, obj = "ConfigMap", source.ConfigMapKeyRef, &configMap
		}
		if d.Secret != nil && ref.Name == d.Secret.Name {
			secret = *d.Secret
		} else {
			err = c.api.Get(ctx, types.NamespacedName{Namespace: d.Ref.Namespace, Name: ref.Name}, obj)
		}
		data, found := secret.Data[ref.Key]
		if content, ok := configMap.Data[ref.Key]; ok {
			data, found = []byte(content), true
		} else if content, ok := configMap.BinaryData[ref.Key]; ok {
			data, found = content, true
		}
		name := fmt.Sprintf("key %q of %s %q", ref.Key, kind, ref.Name)
		switch {
		case apierrors.IsForbidden(err):
			d.Caveats = append(d.Caveats, "you may not read "+name+", so only the controller checks the parameters")
			return parameters.Set{}, false, nil
		case client.IgnoreNotFound(err) != nil:
			return parameters.Set{}, false, explain(err, "read "+name, c.keeperOf(d.Ref))
		case !found:
			d.Caveats = append(d.Caveats, fmt.Sprintf("%s does not exist; %s waits for it", name, d.Ref))
			return parameters.Set{}, false, nil
		}
		sources = append(sources, parameters.Source{Name: name, Secret: obj == &secret, Path: source.Path, Data: data})
	}
	set, err := parameters.Merge(rawOf(inline), sources)
	return set, err == nil, err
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
		return explain(err, "create a Secret for the secret parameters of "+d.Ref.String(), c.keeperOf(d.Ref))
	}
	if err := c.write(ctx, d, d.Object); err != nil || c.dryRun {
		// After a time-out the object may be stored, and would need the Secret.
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Code < 500 {
			_ = c.api.Delete(context.WithoutCancel(ctx), secret) // The first error is the one to tell.
		}
		return err
	}
	return c.own(ctx, d, secret)
}

// own makes a Secret go when the draft's object does.
func (c *Client) own(ctx context.Context, d *Draft, secret *corev1.Secret) error {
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
	return explain(err, "create "+d.Ref.String(), c.keeperOf(d.Ref))
}

// patchSpec writes an instance's spec, unless it has changed since it was read. A version check
// would also fail for each write of the status.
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
		return explain(err, "change "+d.Ref.String(), c.keeperOf(d.Ref))
	}
	if d.replaces != nil && !c.dryRun {
		if err := c.api.Delete(ctx, d.replaces, client.Preconditions{UID: &d.replaces.UID}); client.IgnoreNotFound(err) != nil {
			d.Caveats = append(d.Caveats, fmt.Sprintf("Secret %s is no longer used, and could not be deleted: %v", d.replaces.Name, err))
		}
	}
	return nil
}

// checkUnchanged fails if an object's spec is no longer the one that a person decided on.
func (c *Client) checkUnchanged(ctx context.Context, was client.Object) error {
	is, err := c.Get(ctx, RefOf(was))
	if err == nil && (is.GetUID() != was.GetUID() || is.GetGeneration() != was.GetGeneration()) {
		return fmt.Errorf("%s changed meanwhile, so nothing was done; try again", RefOf(was))
	}
	return err
}

// keptSecret finds the Secret in which an instance's entered parameters are kept, and its place among the sources.
func (c *Client) keptSecret(ctx context.Context, instance *v1.ServiceInstance) (*corev1.Secret, int, error) {
	for i, source := range instance.Spec.ParametersFrom {
		ref := source.SecretKeyRef
		if ref == nil || ref.Key != parametersKey || source.Path != "" {
			continue
		}
		secret := &corev1.Secret{}
		err := c.api.Get(ctx, types.NamespacedName{Namespace: instance.Namespace, Name: ref.Name}, secret)
		if client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return nil, 0, explain(err, "read Secret "+ref.Name, c.keeperOf(RefOf(instance)))
		}
		if secret.Labels[parametersLabel] == parametersVersion && json.Valid(secret.Data[parametersKey]) {
			return secret, i, nil
		}
	}
	return nil, 0, nil
}

func owns(owner, obj client.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() })
}
