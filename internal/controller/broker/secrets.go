package broker

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
)

// holdSecret keeps the finalizer on a Secret for just as long as a broker in use names it. It is a
// loop of its own, keyed by the Secret, so it needs no broker to exist and waits for no fetch.
func (r *reconciler) holdSecret(ctx context.Context, req ctrl.Request) (_ ctrl.Result, failure error) {
	secret := kube.Partial("Secret")
	found, err := r.SecretMeta(ctx, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	secret.ObjectMeta = found
	brokers, err := brokersNaming(ctx, r.Client, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	defer func(named []types.NamespacedName) {
		for _, broker := range named {
			r.warn(ctx, broker, failure)
		}
	}(brokers)
	serves := func(broker types.NamespacedName) bool { return r.Shard.Serves(ctx, broker) }
	if !slices.ContainsFunc(brokers, serves) && (len(brokers) > 0 || !r.Shard.TakesStrays()) {
		return ctrl.Result{}, nil
	}
	for _, broker := range brokers {
		used, err := r.Used(kube.BrokerKey(broker))
		if err != nil || used && !secret.DeletionTimestamp.IsZero() { // Too late to add a finalizer.
			return ctrl.Result{}, err
		}
		if used {
			return ctrl.Result{}, settled(r.setFinalizer(ctx, &r.secrets, secret, true))
		}
	}
	if !slices.Contains(secret.Finalizers, v1.Finalizer) {
		return ctrl.Result{}, nil
	}
	if brokers, err = brokersNaming(ctx, r.APIReader, req.NamespacedName); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	if used, err := r.surelyUsed(ctx, brokers...); used || err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, settled(r.setFinalizer(ctx, &r.secrets, secret, false))
}

func brokersNaming(ctx context.Context, reader client.Reader, secret types.NamespacedName) ([]types.NamespacedName, error) {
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

// secretsOf returns the Secrets that a broker may hold.
func secretsOf(b *v1.ServiceBroker) []types.NamespacedName {
	var names []types.NamespacedName
	for _, name := range connection.Secrets(b) {
		names = append(names, types.NamespacedName{Namespace: b.Namespace, Name: name})
	}
	return names
}
