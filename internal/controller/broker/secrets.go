package broker

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
)

// reconcileSecret keeps the finalizer on a Secret exactly while a broker that is in use refers to it. It runs as a separate
// controller, keyed by the Secret, so that it works after the broker is deleted and never waits for a fetch.
func (r *reconciler) reconcileSecret(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	found, err := r.cluster.SecretMeta(ctx, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	brokers, err := brokersUsingSecret(ctx, r.cluster.Client, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	secret := kube.Partial("Secret")
	secret.ObjectMeta = found
	err = r.syncSecretFinalizer(ctx, secret, brokers)
	for _, broker := range brokers {
		r.warnOnce(ctx, broker, err)
	}
	return ctrl.Result{}, err
}

func (r *reconciler) syncSecretFinalizer(ctx context.Context, secret *metav1.PartialObjectMetadata, brokers []types.NamespacedName) error {
	serves := func(broker types.NamespacedName) bool { return r.cluster.Shard.Serves(ctx, broker) }
	if !slices.ContainsFunc(brokers, serves) && (len(brokers) > 0 || !r.cluster.Shard.IsDefault()) {
		return nil
	}
	for _, broker := range brokers {
		used, err := r.cluster.Used(kube.BrokerKey(broker))
		if err != nil || used && !secret.DeletionTimestamp.IsZero() { // A finalizer cannot be added during deletion.
			return err
		}
		if used {
			return ignoreStaleCache(r.setFinalizer(ctx, &r.secretQueue, secret, true))
		}
	}
	if !slices.Contains(secret.Finalizers, v1.Finalizer) {
		return nil
	}
	brokers, err := brokersUsingSecret(ctx, r.cluster.APIReader, client.ObjectKeyFromObject(secret))
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if used, err := r.confirmInUse(ctx, brokers...); used || err != nil {
		return err
	}
	return ignoreStaleCache(r.setFinalizer(ctx, &r.secretQueue, secret, false))
}

func brokersUsingSecret(ctx context.Context, reader client.Reader, secret types.NamespacedName) ([]types.NamespacedName, error) {
	var list v1.ServiceBrokerList
	err := reader.List(ctx, &list, client.InNamespace(secret.Namespace), client.UnsafeDisableDeepCopy)
	var names []types.NamespacedName
	for _, b := range pointers(list.Items) {
		if slices.Contains(connection.Secrets(b), secret.Name) {
			names = append(names, client.ObjectKeyFromObject(b))
		}
	}
	return names, err
}

func secretsOf(b *v1.ServiceBroker) []types.NamespacedName {
	var names []types.NamespacedName
	for _, name := range connection.Secrets(b) {
		names = append(names, types.NamespacedName{Namespace: b.Namespace, Name: name})
	}
	return names
}
