package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
)

// finalize deletes the entries and the finalizer of a deleted broker, unless it is in use. It makes no broker call.
func (r *reconciler) finalize(ctx context.Context, b *v1.ServiceBroker) (finalized bool, err error) {
	name := client.ObjectKeyFromObject(b)
	if !controllerutil.ContainsFinalizer(b, v1.Finalizer) {
		r.forget(name)
		return true, nil
	}
	if used, err := r.confirmInUse(ctx, name); used || err != nil {
		return false, err
	}
	r.forget(name)
	for _, kind := range []client.Object{&v1.ServiceClass{}, &v1.ServicePlan{}} {
		err := r.cluster.Client.DeleteAllOf(ctx, kind, client.InNamespace(b.Namespace), client.MatchingFields{"spec.broker": b.Name})
		if client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("deleting the broker's classes and plans: %w", err)
		}
	}
	return true, r.setFinalizer(ctx, r.cluster.Brokers, b, false)
}

// cleanUpEntries handles a broker that no longer exists. Its entries are deleted, or marked removed while they are in use.
func (r *reconciler) cleanUpEntries(ctx context.Context, name types.NamespacedName) error {
	r.forget(name)
	r.memory.unassignedSince.Delete(name)
	r.memory.loggedHolder.Delete(name)
	stored, err := r.cachedEntries(ctx, name)
	if err != nil || !r.cluster.Shard.IsDefault() || len(stored.Classes)+len(stored.Plans) == 0 {
		return err
	}
	if err := r.cluster.APIReader.Get(ctx, name, &v1.ServiceBroker{}); !apierrors.IsNotFound(err) {
		return err
	}
	var none driftTracker
	none.expect(nil)
	return r.prune(ctx, name, &none, entriesOf(stored))
}

// blockedDeletion returns a problem if the broker's users are blocking its deletion, or that of one of its Secrets.
func (r *reconciler) blockedDeletion(ctx context.Context, b *v1.ServiceBroker, state *brokerState) (*condition.Problem, error) {
	var deleted string
	for _, name := range secretsOf(b) {
		secret, err := r.cluster.SecretMeta(ctx, name)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if !secret.DeletionTimestamp.IsZero() && slices.Contains(secret.Finalizers, v1.Finalizer) {
			deleted = name.Name
		}
	}
	if deleted == "" && b.DeletionTimestamp.IsZero() {
		state.userList = ""
		return nil, nil
	}
	if again := state.userListChanged.Add(userListInterval); state.userList != "" && time.Now().Before(again) {
		r.requeueAt(b, again)
	} else {
		users, err := r.listUsers(ctx, client.ObjectKeyFromObject(b))
		if err != nil {
			return nil, err
		}
		if users != state.userList {
			state.userList, state.userListChanged = users, time.Now()
		}
	}
	switch {
	case state.userList == "" && b.DeletionTimestamp.IsZero():
		return nil, nil
	case state.userList == "":
		return condition.Wait(ReasonInUse, "the broker is deleted, and is removed when the last request to it ends"), nil
	case b.DeletionTimestamp.IsZero():
		return condition.Stall(ReasonSecretInUse, "Secret %q is deleted, but held while the broker is used by %s; name another Secret in the broker's spec, or delete them", deleted, state.userList), nil
	}
	return condition.Stall(ReasonInUse, "the broker is deleted, but held while it is used by %s; delete or abandon them", state.userList), nil
}
