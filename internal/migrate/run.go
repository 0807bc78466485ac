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
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// atOnce is how many writes, or services, are under way at a time.
const atOnce = 16

// Run carries out a plan that has no blockers, and tells of each service once it is taken over.
// The order is what makes it safe to stop anywhere:
//
//  1. Private Secrets, then receipts. Each id is on record, and each Secret's bytes are, before
//     anything can adopt them, and before a broker exists from which a namesake could order.
//  2. Brokers, which must answer before anything of Service Catalog's is changed.
//  3. Secrets lose their old owners, before any old object can go.
//  4. An old object loses its finalizer, and is marked as finished, once its id is adopted. From
//     then on, not even a restarted Service Catalog takes its deletion to the broker.
func (p *Plan) Run(ctx context.Context, tell func(line string)) error {
	if len(p.Blockers) > 0 {
		return errors.New(p.Blockers[0])
	}
	if err := p.checkUnchanged(ctx); err != nil {
		return err
	}
	for _, writes := range [][]write{p.privateSecrets, p.receipts, p.logins, p.newBrokers} {
		if err := inParallel(ctx, writes, func(ctx context.Context, w write) error { return p.put(ctx, p.API, w.object) }); err != nil {
			return err
		}
	}
	for _, broker := range p.awaited {
		tell("waiting for broker " + broker.String() + " to answer")
	}
	if err := inParallel(ctx, p.awaited, p.awaitBroker); err != nil {
		return err
	}
	if err := p.nameEntries(ctx); err != nil {
		return err
	}
	if err := inParallel(ctx, p.detached, p.handOver); err != nil {
		return err
	}
	for _, webhooks := range p.webhooks {
		if err := p.API.Delete(ctx, webhooks); client.IgnoreNotFound(err) != nil {
			return p.Explain(err, "delete "+describe(webhooks))
		}
	}
	var mu sync.Mutex
	err := inParallel(ctx, p.services, func(ctx context.Context, s *service) error {
		lines, err := p.takeOver(ctx, s)
		mu.Lock()
		defer mu.Unlock()
		for _, line := range lines {
			tell(line)
		}
		return err
	})
	if err != nil {
		return err
	}
	return inParallel(ctx, p.rest, p.release)
}

func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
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

// checkUnchanged looks again, since a person may have taken long to agree to the plan.
func (p *Plan) checkUnchanged(ctx context.Context) error {
	signs, _, err := p.oldController(ctx)
	if err != nil {
		return err
	} else if len(signs) > 0 {
		return errors.New(signs[0])
	}
	now, err := p.oldObjects(ctx)
	same := func(a, b *unstructured.Unstructured) bool {
		return a.GetUID() == b.GetUID() && a.GetResourceVersion() == b.GetResourceVersion()
	}
	if err == nil && !slices.EqualFunc(now, p.old, same) {
		return errors.New("something has changed Service Catalog's objects since the plan was made; find it and pause it")
	}
	return err
}

func (p *Plan) put(ctx context.Context, api client.Client, obj client.Object) error {
	sent := obj.DeepCopyObject().(client.Object)
	if obj.GetResourceVersion() == "" {
		return p.Explain(api.Create(ctx, sent), "create "+describe(obj))
	}
	return p.Explain(api.Update(ctx, sent), "update "+describe(obj))
}

// errTimeout is the end of a wait.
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

// why says what the controller makes of an object.
func why(status v1.CommonStatus) string {
	if headline := condition.Headline(status); headline.Reason != "" {
		return headline.Reason + ": " + headline.Message
	}
	return "Chandler's controller has not looked at it; check that it runs"
}

func stalled(status v1.CommonStatus) bool {
	return condition.Headline(status).Type == v1.ConditionStalled
}

func (p *Plan) awaitBroker(ctx context.Context, name types.NamespacedName) error {
	var broker *v1.ServiceBroker
	err := p.poll(ctx, func() (bool, error) {
		broker = &v1.ServiceBroker{}
		err := p.API.Get(ctx, name, broker)
		judged := broker.Status.ObservedGeneration == broker.Generation
		return broker.Spec.Suspend || judged && condition.IsReady(broker.Status.CommonStatus), p.Explain(err, "read broker "+name.String())
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("broker %s is not ready after %s (%s). Mend it, or set its spec.suspend to go on without it", name, p.options.Timeout, why(broker.Status.CommonStatus))
	}
	return err
}

// nameEntries puts names in place of the ids in the new instances. They are the names of today's
// catalog: an old one may have passed to another plan, and asking for that would be an update.
func (p *Plan) nameEntries(ctx context.Context) error {
	type entry struct {
		broker types.NamespacedName
		id     string
	}
	classes, plans := map[entry]string{}, map[entry]string{}
	err := errors.Join(
		each(ctx, p.Cluster, &v1.ServiceClassList{}, func(c *v1.ServiceClass) {
			classes[entry{types.NamespacedName{Namespace: c.Namespace, Name: c.Spec.Broker}, c.Spec.ID}] = c.Spec.Name
		}),
		each(ctx, p.Cluster, &v1.ServicePlanList{}, func(c *v1.ServicePlan) {
			plans[entry{types.NamespacedName{Namespace: c.Namespace, Name: c.Spec.Broker}, c.Spec.ID}] = c.Spec.Name
		}),
	)
	for _, s := range p.services {
		if !s.create {
			continue
		}
		spec := &s.object.(*v1.ServiceInstance).Spec
		if name := classes[entry{s.receipt.Broker, spec.Class}]; name != "" {
			spec.Class = name
		}
		if name := plans[entry{s.receipt.Broker, spec.Plan}]; name != "" {
			spec.Plan = name
		}
	}
	return p.Explain(err, "read the catalog")
}

// handOver changes a Secret's owner in one write, and only if its bytes are still those that were saved.
func (p *Plan) handOver(ctx context.Context, secret *corev1.Secret) error {
	return p.Explain(p.API.Patch(ctx, p.detach(secret), client.MergeFromWithOptions(secret, client.MergeFromWithOptimisticLock{})), "change "+describe(secret))
}

func (p *Plan) takeOver(ctx context.Context, s *service) (lines []string, err error) {
	all := append([]*takeover{&s.takeover}, s.bindings...)
	for _, t := range all {
		if t.create {
			if err := p.put(ctx, p.API, t.object); err != nil {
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
		if finished(t.old) {
			continue
		}
		if err := p.release(ctx, t.old); err != nil {
			return lines, err
		}
		line := shortKind(t.old) + " " + nameOf(t.old) + " is taken over"
		if status := record.StatusOf(t.object).CommonStatus; !condition.IsReady(status) || stalled(status) {
			line += ", and needs a look: " + why(status)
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
		if t == &s.takeover {
			return false, nil
		}
		// A binding cannot adopt while the broker denies its instance. Its spec and its private Secret keep the id.
		err := p.refresh(ctx, &s.takeover)
		parent := record.StatusOf(s.object).CommonStatus
		return stalled(parent) && !condition.IsReady(parent), err
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%s %s is not adopted after %s (%s). Mend it, or leave it out with --skip %s",
			shortKind(t.old), nameOf(t.old), p.options.Timeout, why(record.StatusOf(t.object).CommonStatus), handle(t.old))
	}
	return err
}

func (p *Plan) refresh(ctx context.Context, t *takeover) error {
	var fresh client.Object = &v1.ServiceBinding{}
	if _, isInstance := t.object.(*v1.ServiceInstance); isInstance {
		fresh = &v1.ServiceInstance{}
	}
	if err := p.API.Get(ctx, client.ObjectKeyFromObject(t.old), fresh); err != nil {
		return p.Explain(err, "read the new "+shortKind(t.old)+" "+nameOf(t.old))
	}
	t.object = fresh
	return nil
}

// release lets go of an old object, provided that it is as the plan found it.
func (p *Plan) release(ctx context.Context, o *unstructured.Unstructured) error {
	want := o.DeepCopy()
	want.SetFinalizers(slices.DeleteFunc(want.GetFinalizers(), func(f string) bool { return f == oldFinalizer }))
	annotations := want.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[migrated] = "true"
	want.SetAnnotations(annotations)
	var failure error
	// An API server goes on calling a webhook for a moment after its deletion.
	err := p.poll(ctx, func() (bool, error) {
		failure = client.IgnoreNotFound(p.API.Patch(ctx, want.DeepCopy(), client.MergeFromWithOptions(o, client.MergeFromWithOptimisticLock{})))
		return failure == nil || !strings.Contains(failure.Error(), "webhook") || !strings.Contains(failure.Error(), "."+oldGroup+`"`), nil
	})
	if failure != nil {
		return p.Explain(failure, "remove the finalizer of the old "+describe(o))
	}
	return err
}
