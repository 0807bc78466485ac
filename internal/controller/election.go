package controller

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/internal/controller/shard"
	"github.com/chandler-catalog/chandler/internal/naming"
)

const (
	// leaseRequestTimeout is short, so that one request that hangs does not cost the lease.
	leaseRequestTimeout = 5 * time.Second
	// peerPoll is how often a leader looks for a controller that started without noticing it.
	peerPoll = 5 * time.Second
	// chartBinding is the ClusterRoleBinding that gives the chart's controller its rights.
	chartBinding = "chandler-controller"
)

// newLeases returns the lock for one term, and its view of other controllers' leases.
func (p *process) newLeases(ctx context.Context, part *shard.Shard, stop func(error)) (shard.Leases, error) {
	config := rest.AddUserAgent(rest.CopyConfig(p.cfg), "leader-election")
	config.Timeout = leaseRequestTimeout
	leases, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return shard.Leases{}, err
	}
	// The config has now proved valid, so the clients below can be made from it without an error.
	global, observer := p.opts.GlobalNamespace, lease.NewObserver(leases)
	own := leaseNamespace(ctx, config, global)
	return shard.Leases{
		Own: lease.NewLock(lease.Config{
			Lease: types.NamespacedName{Namespace: own, Name: naming.Lease(part.Name)}, Identity: p.identity,
			Observer: observer, Peers: part, Logger: p.opts.Logger, Stop: stop,
		}),
		Observer:   observer,
		Namespaces: append(chartNamespaces(ctx, config), global, lease.FallbackNamespace),
	}, nil
}

// leaseNamespace prefers the pod's own namespace. A lease in the global namespace would be deleted with it,
// just when the controller is needed to remove the finalizers there. A ServiceAccount that may not create a lease
// in the global namespace uses its own, where the chart gives it that right.
func leaseNamespace(ctx context.Context, config *rest.Config, global string) string {
	if pod := os.Getenv("POD_NAMESPACE"); pod != "" {
		return pod
	}
	self, err := authenticationclient.NewForConfigOrDie(config).SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return global
	}
	account, isAccount := strings.CutPrefix(self.Status.UserInfo.Username, "system:serviceaccount:")
	if !isAccount {
		return global
	}
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "create", Group: coordinationv1.GroupName, Resource: "leases", Namespace: global}
	review, err = authorizationclient.NewForConfigOrDie(config).SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil || review.Status.Allowed {
		return global
	}
	namespace, _, _ := strings.Cut(account, ":")
	return namespace
}

// chartNamespaces returns where the chart's controller runs, if it is installed and this controller
// may find that out. Only an administrator can write the answer.
func chartNamespaces(ctx context.Context, config *rest.Config) (namespaces []string) {
	binding, err := rbacclient.NewForConfigOrDie(config).ClusterRoleBindings().Get(ctx, chartBinding, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	for _, subject := range binding.Subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			namespaces = append(namespaces, subject.Namespace)
		}
	}
	return namespaces
}

// yieldToPeer ends the term of a leader that finds another controller at the same work. That
// happens if both started before any broker named a lease, or if the other is of an older release.
func yieldToPeer(part *shard.Shard, stop func(error)) manager.RunnableFunc {
	return func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(peerPoll):
			}
			// A failure to read a lease shows in the renewals of this controller's own.
			if peer, _ := part.BlockingPeer(ctx); peer != nil && !peer.Presumed {
				stop(fmt.Errorf("%w: %s does the same work under the lease %s", lease.ErrSuperseded, peer.Identity, peer.Lease))
				return nil
			}
		}
	}
}
