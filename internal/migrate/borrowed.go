package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// borrowedKeys returns what a binding's Secret has from addKeysFrom, under whatever names later transforms gave it. The
// values are those in the binding's own Secret, so nothing new is copied into its namespace.
func (p *Plan) borrowedKeys(ctx context.Context, raw *unstructured.Unstructured, o oldBinding, secret *corev1.Secret) (map[string][]byte, error) {
	// source maps each borrowed key to the Secret and the key that it came from.
	source := map[string]string{}
	for _, t := range o.Spec.SecretTransforms {
		switch {
		case t.AddKey != nil:
			if t.AddKey.JSONPathExpression != nil && len(source) > 0 {
				p.note(raw, "if the JSONPath of key %s reads a key from addKeysFrom, Secret %s loses %[1]s at its first rotation; write it in spec.secret.template", t.AddKey.Key, secret.Name)
			}
			delete(source, t.AddKey.Key)
		case t.RenameKey != nil:
			if from, borrowed := source[t.RenameKey.From]; borrowed {
				source[t.RenameKey.To] = from
				delete(source, t.RenameKey.From)
			}
		case t.AddKeysFrom != nil:
			ref := t.AddKeysFrom.SecretRef
			lender, err := p.secret(ctx, ref.Namespace, ref.Name)
			if err != nil {
				return nil, err
			}
			for key := range cmp.Or(lender, &corev1.Secret{}).Data {
				source[key] = fmt.Sprintf("key %s of Secret %s/%s", key, ref.Namespace, ref.Name)
			}
		case t.RemoveKey != nil:
			delete(source, t.RemoveKey.Key)
		}
	}
	borrowed := map[string][]byte{}
	for _, key := range slices.Sorted(maps.Keys(source)) {
		if value, present := secret.Data[key]; present {
			borrowed[key] = value
			p.note(raw, "Secret %s keeps today's value of %s, and does not follow later changes to %s", secret.Name, key, source[key])
		}
	}
	return borrowed, nil
}
