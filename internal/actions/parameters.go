package actions

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// The Secret that holds a draft's secret parameters has one key, with a JSON object. Its label gives the version of that layout.
const (
	parametersLabel   = "chandler.dev/parameters"
	parametersVersion = "1"
	parametersKey     = "parameters.json"
)

// A parameterSchema is the schema that a new object's parameters are for, with the plan that has it, which may be nil.
type parameterSchema struct {
	plan     *v1.ServicePlan
	text     string
	defaults *runtime.RawExtension
}

// draftParameters turns an input into a new object's spec.parameters and spec.parametersFrom. With check, it validates them.
func (c *Client) draftParameters(ctx context.Context, d *Draft, in forms.Input, schema parameterSchema, check bool) (*runtime.RawExtension, []v1.ParameterSource, error) {
	form := forms.FromSchema(schema.text)
	form.Lenient = !rules.EnforcesSchemas(schema.plan)
	plain, secret, invalid, err := in.Read(form)
	if err != nil {
		return nil, nil, err
	}
	inline, from := extensionOf(plain), slices.Concat(in.From, d.storeInSecret(secret))
	set, known, err := c.mergeParameters(ctx, d, inline, from)
	if known && check {
		if set, err = set.WithDefaults(rawOf(schema.defaults)); err == nil {
			err = cmp.Or(set.CheckIntact(nil), d.judgeSchemaFaults(schema.plan, forms.ByField(form, catalog.CheckParameters(schema.text, set.JSON(), set.IsSecret))))
		}
	}
	return inline, from, invalid.Merge(err)
}

// judgeSchemaFaults returns the faults if the plan enforces its schemas, and otherwise adds them to the caveats.
func (d *Draft) judgeSchemaFaults(plan *v1.ServicePlan, faults error) error {
	warning, refusal := rules.JudgeSchemaFaults(plan, faults)
	if warning != "" {
		d.Caveats = append(d.Caveats, warning)
	}
	return refusal
}

// storeInSecret puts secret parameters in a new Secret, and returns the source that reads them. The name is new each time,
// so that changing them is a single edit of the spec, and so a single update at the broker.
func (d *Draft) storeInSecret(secret rawjson.Object) []v1.ParameterSource {
	if len(secret) == 0 {
		return nil
	}
	if len(forms.LongNumbers(secret)) > 0 {
		d.Caveats = append(d.Caveats, "a number is too long for Kubernetes to store exactly in a spec, so it is kept with the secret parameters")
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

// mergeParameters returns a draft's parameters as the controller will see them. If a source cannot be read, it adds a
// caveat and returns false.
func (c *Client) mergeParameters(ctx context.Context, d *Draft, inline *runtime.RawExtension, from []v1.ParameterSource) (parameters.Set, bool, error) {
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
			return parameters.Set{}, false, explain(err, "read "+name, c.adminOf(d.Ref))
		case !found:
			d.Caveats = append(d.Caveats, fmt.Sprintf("%s does not exist; %s waits for it", name, d.Ref))
			return parameters.Set{}, false, nil
		}
		sources = append(sources, parameters.Source{Name: name, Secret: obj == &secret, Path: source.Path, Data: data})
	}
	set, err := parameters.Merge(rawOf(inline), sources)
	if err == nil {
		// A draft adds no long number to the spec, so any that is there is not new.
		err = set.CheckIntact(func(string) bool { return true })
	}
	return set, err == nil, err
}

// parametersSecret returns the Secret that an earlier draft created for an instance, and its index in spec.parametersFrom.
func (c *Client) parametersSecret(ctx context.Context, instance *v1.ServiceInstance) (*corev1.Secret, int, error) {
	for i, source := range instance.Spec.ParametersFrom {
		ref := source.SecretKeyRef
		if ref == nil || ref.Key != parametersKey || source.Path != "" {
			continue
		}
		secret := &corev1.Secret{}
		err := c.api.Get(ctx, types.NamespacedName{Namespace: instance.Namespace, Name: ref.Name}, secret)
		if client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return nil, 0, explain(err, "read Secret "+ref.Name, c.adminOf(RefOf(instance)))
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
