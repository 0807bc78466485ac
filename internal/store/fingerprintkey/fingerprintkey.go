// Package fingerprintkey stores the HMAC key with which the controller fingerprints parameters.
package fingerprintkey

import (
	"context"
	"crypto/rand"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SecretName names the Secret, in the global namespace, that holds the key for fingerprints.
const SecretName = "chandler-fingerprint-key"

// keyEntry is the Secret's one data key. Its suffix is the version of the format.
const keyEntry = "hmac-sha256.v1"

// Load returns the key, and creates its Secret on first use. If the Secret is lost, no service is lost with it.
func Load(ctx context.Context, c client.Client, globalNamespace string) ([]byte, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: globalNamespace, Name: SecretName}}
	name := client.ObjectKeyFromObject(secret)
	err := c.Get(ctx, name, secret)
	if apierrors.IsNotFound(err) {
		secret.Immutable, secret.Data = new(true), map[string][]byte{keyEntry: []byte(rand.Text() + rand.Text())}
		if err = c.Create(ctx, secret); apierrors.IsAlreadyExists(err) {
			err = c.Get(ctx, name, secret)
		}
	}
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		// The namespace cannot finish terminating without the controller, so start with a key that is not stored.
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the global namespace %s does not exist; create it, or let Chandler install its types", globalNamespace)
	case err != nil:
		return nil, fmt.Errorf("loading Secret %s: %w", name, err)
	case len(secret.Data[keyEntry]) == 0:
		return nil, fmt.Errorf("the Secret %s has no key %s; delete it, and a new one is made", name, keyEntry)
	}
	return secret.Data[keyEntry], nil
}
