package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// concurrency is how many writes, or services, are in progress at a time.
const concurrency = 16

// Run carries out a plan that has no blockers, and calls progress for each service once it is taken over.
// The order is what makes it safe to stop anywhere:
//
//  1. Reply Secrets, then receipts. Each id and each Secret's bytes are saved before anything can adopt
//     them, and before a broker exists from which a new object of the same name could order.
//  2. Brokers, which must answer before anything of Service Catalog's is changed.
//  3. Secrets lose their old owners, before any old object can be deleted.
//  4. An old object loses its finalizer, and is marked as migrated, once its id is adopted. From
//     then on, deleting it makes no call to the broker, even if Service Catalog is restarted.
func (p *Plan) Run(ctx context.Context, progress func(line string)) error {
	if len(p.Blockers) > 0 {
		return errors.New(p.Blockers[0])
	}
	if err := p.checkUnchanged(ctx); err != nil {
		return err
	}
	for _, writes := range [][]write{p.replySecrets, p.receipts, p.logins, p.newBrokers} {
		if err := inParallel(ctx, writes, func(ctx context.Context, w write) error { return p.put(ctx, p.cluster.API, w.object) }); err != nil {
			return err
		}
	}
	for _, broker := range p.awaitedBrokers {
		progress("waiting for broker " + broker.String() + " to answer")
	}
	if err := inParallel(ctx, p.awaitedBrokers, p.awaitBroker); err != nil {
		return err
	}
	if err := p.useCatalogNames(ctx); err != nil {
		return err
	}
	if err := inParallel(ctx, p.detached, p.changeOwner); err != nil {
		return err
	}
	for _, webhooks := range p.webhooks {
		if err := p.cluster.API.Delete(ctx, webhooks); client.IgnoreNotFound(err) != nil {
			return p.cluster.Explain(err, "delete "+describe(webhooks))
		}
	}
	var mu sync.Mutex
	err := inParallel(ctx, p.services, func(ctx context.Context, s *service) error {
		lines, err := p.takeOver(ctx, s)
		mu.Lock()
		defer mu.Unlock()
		for _, line := range lines {
			progress(line)
		}
		return err
	})
	if err != nil {
		return err
	}
	return inParallel(ctx, p.releaseLast, p.release)
}

func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, item)
		})
	}
	return group.Wait()
}

// checkUnchanged reads the cluster again, since the user may have taken a long time to confirm the plan.
func (p *Plan) checkUnchanged(ctx context.Context) error {
	blockers, _, err := p.cluster.oldController(ctx)
	if err != nil {
		return err
	} else if len(blockers) > 0 {
		return errors.New(blockers[0])
	}
	now, err := p.cluster.oldObjects(ctx)
	same := func(a, b *unstructured.Unstructured) bool {
		return a.GetUID() == b.GetUID() && a.GetResourceVersion() == b.GetResourceVersion()
	}
	if err == nil && !slices.EqualFunc(now, p.snapshot.old, same) {
		return errors.New("something has changed Service Catalog's objects since the plan was made; find it and pause it")
	}
	return err
}

func (p *Plan) put(ctx context.Context, api client.Client, obj client.Object) error {
	sent := obj.DeepCopyObject().(client.Object)
	if obj.GetResourceVersion() == "" {
		return p.cluster.Explain(api.Create(ctx, sent), "create "+describe(obj))
	}
	return p.cluster.Explain(api.Update(ctx, sent), "update "+describe(obj))
}

// errTimeout is what poll returns after Options.Timeout.
var errTimeout = errors.New("timed out")

func (p *Plan) poll(ctx context.Context, done func() (bool, error)) error {
	deadline := time.Now().Add(p.options.Timeout)
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return errTimeout
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// describeStatus returns the reason and message of an object's most important condition.
func describeStatus(status v1.CommonStatus) string {
	if headline := condition.Headline(status); headline.Reason != "" {
		return headline.Reason + ": " + headline.Message
	}
	return "Chandler's controller has not reconciled it; check that it runs"
}

func stalled(status v1.CommonStatus) bool {
	return condition.Headline(status).Type == v1.ConditionStalled
}

func (p *Plan) awaitBroker(ctx context.Context, name types.NamespacedName) error {
	var broker *v1.ServiceBroker
	err := p.poll(ctx, func() (bool, error) {
		broker = &v1.ServiceBroker{}
		err := p.cluster.API.Get(ctx, name, broker)
		observed := broker.Status.ObservedGeneration == broker.Generation
		return broker.Spec.Suspend || observed && condition.IsReady(broker.Status.CommonStatus), p.cluster.Explain(err, "read broker "+name.String())
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("broker %s is not ready after %s (%s). Fix it, or set its spec.suspend to go on without it", name, p.options.Timeout, describeStatus(broker.Status.CommonStatus))
	}
	return err
}

// useCatalogNames replaces the class and plan ids in the new instances with their names in today's catalog. An old name
// may now belong to another plan, and asking for that plan would be an update.
func (p *Plan) useCatalogNames(ctx context.Context) error {
	type entry struct {
		broker types.NamespacedName
		id     string
	}
	classes, plans := map[entry]string{}, map[entry]string{}
	err := errors.Join(
		listEach(ctx, p.cluster, &v1.ServiceClassList{}, func(c *v1.ServiceClass) {
			classes[entry{types.NamespacedName{Namespace: c.Namespace, Name: c.Spec.Broker}, c.Spec.ID}] = c.Spec.Name
		}),
		listEach(ctx, p.cluster, &v1.ServicePlanList{}, func(c *v1.ServicePlan) {
			plans[entry{types.NamespacedName{Namespace: c.Namespace, Name: c.Spec.Broker}, c.Spec.ID}] = c.Spec.Name
		}),
	)
	for _, s := range p.services {
		if !s.instance.create {
			continue
		}
		spec := &s.instance.object.(*v1.ServiceInstance).Spec
		if name := classes[entry{s.receipt.Broker, spec.Class}]; name != "" {
			spec.Class = name
		}
		if name := plans[entry{s.receipt.Broker, spec.Plan}]; name != "" {
			spec.Plan = name
		}
	}
	return p.cluster.Explain(err, "read the catalog")
}

// changeOwner changes a Secret's owner in one write, and only if its bytes are still those that were saved.
func (p *Plan) changeOwner(ctx context.Context, secret *corev1.Secret) error {
	return p.cluster.Explain(p.cluster.API.Patch(ctx, p.detach(secret), client.MergeFromWithOptions(secret, client.MergeFromWithOptimisticLock{})), "change "+describe(secret))
}

func (p *Plan) takeOver(ctx context.Context, s *service) (lines []string, err error) {
	all := append([]*takeover{&s.instance}, s.bindings...)
	for _, t := range all {
		if t.create {
			if err := p.put(ctx, p.cluster.API, t.object); err != nil {
				return nil, err
			}
		}
	}
	for _, t := range all {
		if err := p.awaitAdoption(ctx, s, t); err != nil {
			return nil, err
		}
	}
	for _, t := range slices.Backward(all) {
		if released(t.old) {
			continue
		}
		if err := p.release(ctx, t.old); err != nil {
			return lines, err
		}
		line := shortKind(t.old) + " " + nameOf(t.old) + " is taken over"
		if status := record.StatusOf(t.object).CommonStatus; !condition.IsReady(status) || stalled(status) {
			line += ", and needs attention: " + describeStatus(status)
		}
		lines = slices.Insert(lines, 0, line)
	}
	return lines, nil
}

func (p *Plan) awaitAdoption(ctx context.Context, s *service, t *takeover) error {
	err := p.poll(ctx, func() (bool, error) {
		if err := p.refresh(ctx, t); err != nil {
			return false, err
		}
		if adopted(t.object, t.id) {
			// The record is written before the conditions that go with it.
			reason := condition.Reason(condition.Headline(record.StatusOf(t.object).CommonStatus).Reason)
			return !slices.Contains([]condition.Reason{"", condition.WaitingForInstance, condition.NotGranted}, reason), nil
		}
		if t == &s.instance {
			return false, nil
		}
		// A binding cannot adopt while its instance is stalled and not ready, so do not wait. Its spec and reply Secret keep the id.
		err := p.refresh(ctx, &s.instance)
		parent := record.StatusOf(s.instance.object).CommonStatus
		return stalled(parent) && !condition.IsReady(parent), err
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%s %s is not adopted after %s (%s). Fix it, or leave it out with --skip %s",
			shortKind(t.old), nameOf(t.old), p.options.Timeout, describeStatus(record.StatusOf(t.object).CommonStatus), flagName(t.old))
	}
	return err
}

func (p *Plan) refresh(ctx context.Context, t *takeover) error {
	var fresh client.Object = &v1.ServiceBinding{}
	if _, isInstance := t.object.(*v1.ServiceInstance); isInstance {
		fresh = &v1.ServiceInstance{}
	}
	if err := p.cluster.API.Get(ctx, client.ObjectKeyFromObject(t.old), fresh); err != nil {
		return p.cluster.Explain(err, "read the new "+shortKind(t.old)+" "+nameOf(t.old))
	}
	t.object = fresh
	return nil
}

// release removes an old object's finalizer and marks it as migrated. It fails if the object has changed since the plan.
func (p *Plan) release(ctx context.Context, o *unstructured.Unstructured) error {
	want := o.DeepCopy()
	want.SetFinalizers(slices.DeleteFunc(want.GetFinalizers(), func(f string) bool { return f == oldFinalizer }))
	want.SetAnnotations(labels.Merge(want.GetAnnotations(), labels.Set{migrated: "true"}))
	var failure error
	// An API server keeps calling a webhook for a moment after its deletion.
	err := p.poll(ctx, func() (bool, error) {
		failure = client.IgnoreNotFound(p.cluster.API.Patch(ctx, want.DeepCopy(), client.MergeFromWithOptions(o, client.MergeFromWithOptimisticLock{})))
		return failure == nil || !strings.Contains(failure.Error(), "webhook") || !strings.Contains(failure.Error(), "."+oldGroup+`"`), nil
	})
	if failure != nil {
		return p.cluster.Explain(failure, "remove the finalizer of the old "+describe(o))
	}
	return err
}
