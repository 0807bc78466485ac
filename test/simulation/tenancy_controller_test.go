package simulation

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/osb"
)

// This file is the controller's part in a tenancy: it gathers evidence, and does what the rules and the engine decide.

func (in *instance) self() record.Holder {
	return record.Holder{Cluster: "east", Namespace: in.name.Namespace, Name: in.name.Name, UID: in.uid}
}

func (in *instance) record() *record.Record { return cmp.Or(in.status, in.annotation) }

func (in *instance) source() record.Source {
	switch {
	case in.status == nil && in.annotation != nil:
		return record.FromAnnotation
	case in.status != nil && in.status.Holder.UID != in.uid:
		return record.FromRestoredStatus
	}
	return record.FromStatus
}

func (c *tenancy) reviewOf(in *instance) trust.Review {
	return trust.Review{
		Filter: trust.Filter{Kind: record.Instance, Now: c.now, Timeout: timeout},
		Self:   in.self(), Source: in.source(), Deleting: in.deleting, GlobalNamespace: sharedBroker.Namespace,
	}
}

func (c *tenancy) holders(id string, asker *instance) (holders []trust.Holder) {
	for _, name := range names {
		if in := c.instances[name]; in != nil && in != asker && in.source() == record.FromStatus && slices.Contains(in.live, id) {
			main := in.status.Main()
			holders = append(holders, trust.Holder{Name: name, Adopted: main != nil && main.Adopted == id, Deleting: in.deleting})
		}
	}
	return holders
}

func (c *tenancy) evidence(id string, asker *instance) trust.Evidence {
	ev := trust.Evidence{Holders: c.holders(id, asker)}
	if r, ok := c.receipts[id]; ok {
		ev.Receipt = &r
		ev.Adopting = asker != nil && r.Adopted && r.Instance != asker.name && c.instances[r.Instance] != nil
	}
	return ev
}

func (c *tenancy) evidenceFor(rec record.Record, asker *instance) map[string]trust.Evidence {
	all := map[string]trust.Evidence{}
	for i := range rec.Resources {
		id := rec.ID(&rec.Resources[i])
		all[id] = c.evidence(id, asker)
	}
	return all
}

func (c *tenancy) putReceipt(r receipt.Receipt) {
	c.logf("  receipt %+v", r)
	c.receipts[r.ID], c.oldReceipts = r, append(c.oldReceipts, r)
}

func (c *tenancy) leave(v trust.Review, in *instance, rec record.Record, reason receipt.Reason, only ...string) {
	for _, r := range c.rules.leave(v, rec, reason, c.evidenceFor(rec, in)) {
		if len(only) == 0 || slices.Contains(only, r.ID) {
			c.putReceipt(r)
		}
	}
}

// vanish strips an instance's finalizer and deletes it, while the controller watches.
func (c *tenancy) vanish(in *instance) {
	c.logf("%s vanishes", in.name)
	c.reached["a vanished instance"]++
	delete(c.instances, in.name)
	if rec := in.record(); rec != nil {
		c.leave(c.reviewOf(in), in, *rec, receipt.Vanished)
	}
}

// admit checks an order, a plan change or a restore against the quota.
func (c *tenancy) admit(in *instance, held string, plan v1.CatalogEntry) *condition.Problem {
	var (
		others   []rules.Instance
		receipts []receipt.Receipt
	)
	if plan.ID != large.ID {
		return nil
	}
	for _, name := range names {
		if other := c.instances[name]; other != nil && other != in && name.Namespace == in.name.Namespace && other.record() != nil {
			others = append(others, rules.Instance{Name: name.Name, Record: *other.record(), Accepted: other.source() == record.FromStatus})
		}
	}
	for id, r := range c.receipts {
		if r.Instance.Namespace == in.name.Namespace && id != held {
			receipts = append(receipts, r)
		}
	}
	for claims := range maps.Values(c.rules.usage(others, receipts)) {
		if slices.ContainsFunc(claims, func(claim rules.PlanUse) bool { return claim.Plan.ID == large.ID }) {
			c.reached["QuotaExceeded"]++
			return condition.Stall(condition.QuotaExceeded, "no room")
		}
	}
	return nil
}

// carryOut takes the steps of a decision, and reports whether the instance may act.
func (c *tenancy) carryOut(in *instance, d trust.Decision) bool {
	if d.Problem == nil && d.CheckOffers {
		d.Problem = c.admit(in, d.Record.HeldID, d.Record.Plan)
	}
	if d.Problem != nil {
		c.logf("  %s is refused: %s", in.name, d.Problem.Message)
		c.reached[string(d.Problem.Reason)]++
		return false
	}
	if r := d.Receipt; r != nil {
		if _, has := c.receipts[r.ID]; !has {
			c.reached["a receipt written again"]++
		}
		c.putReceipt(*r)
	}
	return true
}

func (c *tenancy) reconcile(in *instance) {
	v, rec := c.reviewOf(in), record.Record{Holder: in.self()}
	if stored := in.record(); stored != nil {
		rec = stored.Clone()
	}
	d := c.rules.review(v, rec, c.evidenceFor(rec, in))
	if !c.carryOut(in, d) {
		if in.deleting {
			for _, r := range v.ReceiptsWhenRefused(rec) {
				c.leave(v, in, rec, r.Reason, r.ID)
			}
			delete(c.instances, in.name)
		}
		return
	}
	rec = d.Record
	if v.Source != record.FromStatus && rec.Live() {
		c.reached["an accepted "+strings.TrimPrefix(strings.TrimPrefix(in.origin, "an "), "a ")]++
	}
	v.Source = record.FromStatus
	if in.deleting && in.retain {
		c.leave(v, in, rec, receipt.Retained)
		delete(c.instances, in.name)
		return
	}

	input := lifecycle.Input{Kind: record.Instance, Delete: in.deleting, Capabilities: lifecycle.Capabilities{Timeout: timeout}, Trigger: in.plan.ID}
	if !in.deleting && (rec.Live() || c.begin(in, v, &rec)) {
		input.Want = &record.Change{Plan: in.plan, RequestedPlan: in.plan.Name}
	} else {
		input.Blocked = condition.Stall(condition.NotGranted, "blocked")
	}
	rec, result, _ := lifecycle.Run(tenantCalls{c, in, v}, rec, input, &in.memory) // No write fails here.
	rest := rec.Clone()
	if ids := rest.TakeGivenUp(); len(ids) > 0 {
		c.reached["a failed id that is given up"]++
		c.leave(v, in, rec, receipt.CreateFailed, ids...)
		if rec = rest; slices.Contains(ids, rec.HeldID) {
			rec.HeldID = ""
		}
	}
	if result.Gone {
		delete(c.receipts, rec.HeldID)
		delete(c.instances, in.name)
	} else if in.record() != nil || len(rec.Resources) > 0 {
		c.store(in, rec)
	}
}

// begin sets up an empty record to adopt or to order a service, and reports whether that is allowed.
func (c *tenancy) begin(in *instance, v trust.Review, rec *record.Record) bool {
	if id := in.externalID; id != "" {
		d := c.rules.adopt(v, rec.Clone(), id, c.evidence(id, in))
		ok := c.carryOut(in, d)
		if ok {
			*rec = d.Record
		}
		return ok
	}
	for _, r := range c.receipts {
		if r.Instance == in.name && r.Reason != receipt.CreateFailed {
			c.reached["ReceiptExists"]++
			return false
		}
	}
	if rec.Plan != in.plan {
		rec.Resources = nil
	}
	rec.Broker, rec.Service, rec.Plan = sharedBroker, entry("db"), in.plan
	return true
}

func (c *tenancy) store(in *instance, rec record.Record) {
	live := rec.LiveIDs()
	if in.annotation = &rec; in.status == nil && c.chance(c.faults/3) {
		c.logf("  the controller crashes before it writes the status of %s", in.name)
		c.reached["a crash before the status"]++
		in.memory = lifecycle.Memory{}
		for _, id := range live {
			c.excuse(id)
		}
		return
	}
	in.status, in.live = &rec, live
	c.backups = append(c.backups, *in)
	if main := rec.Main(); main != nil && c.services[rec.ID(main)] != nil {
		c.services[rec.ID(main)].takenBy = in.origin
	}
}

func (c *tenancy) acceptsBinding(rec record.Record, deleting bool) bool {
	name := types.NamespacedName(rec.Instance.Name)
	p := trust.Parent{
		Accessible: name.Namespace == rec.Holder.Namespace, Problem: condition.Wait(condition.WaitingForInstance, "waiting"),
		Evidence: c.evidence(rec.Instance.ID, nil),
	}
	if in := c.instances[name]; in != nil && in.status != nil && in.source() == record.FromStatus && in.status.Find(record.Current) != nil {
		p.ID, p.Broker = in.status.ID(in.status.Find(record.Current)), in.status.Broker
	}
	return c.rules.binding(trust.Review{
		Filter: trust.Filter{Kind: record.Binding, Now: c.now, Timeout: timeout},
		Self:   rec.Holder, Source: record.FromAnnotation, Deleting: deleting, GlobalNamespace: sharedBroker.Namespace,
	}, rec, p)
}

// tenantCalls is the engine's IO for one instance. Its broker has no fetch, which would expose a forged record.
type tenantCalls struct {
	c      *tenancy
	in     *instance
	review trust.Review
}

func (w tenantCalls) Now() time.Time { return w.c.now }

// Save puts the intent in the status, unless it is the first record of a new service.
func (w tenantCalls) Save(rec record.Record) error {
	if w.in.record() != nil || rec.HeldID != "" {
		w.in.status = new(rec.Clone())
	}
	return nil
}

func (w tenantCalls) Admit(rec record.Record, call lifecycle.Call) (*condition.Problem, error) {
	main := rec.Main()
	if problem := w.c.rules.call(w.review, call.ID, main != nil && main.Adopted == call.ID, w.c.evidence(call.ID, w.in)); problem != nil {
		return problem, nil
	}
	if call.Action == record.Create || call.Action == record.Update && call.Plan.ID != rec.Plan.ID {
		return w.c.admit(w.in, rec.HeldID, call.Plan), nil
	}
	return nil, nil
}

func (w tenantCalls) Send(_ record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	c, namespace := w.c, w.in.name.Namespace
	origin, _, _ := strings.Cut(w.in.origin, " with a ")
	c.checkReach(namespace, "a "+string(call.Action)+" by "+origin, call.ID)
	out := c.serve(namespace, call)
	c.logf("  %s: %s %.4s %s: %v %v", w.in.name, call.Action, call.ID, call.Plan.ID, out.Err, out.Result.Outcome)
	return out.Outcome, nil
}

func (c *tenancy) serve(namespace string, call lifecycle.Call) reply {
	svc := c.services[call.ID]
	switch {
	case call.Action == record.Create:
		return c.provision(namespace, call)
	case call.Action == record.Poll && svc != nil && svc.moving != "":
		return progress(osb.StateInProgress)
	case call.Action == record.Poll && svc != nil && svc.works:
		svc.shrinkUnseen = false
		return progress(osb.StateSucceeded)
	case call.Action == record.Delete && c.chance(3*c.faults):
		return failure(osb.Failed, "")
	case call.Action == record.Delete && svc == nil:
		return failure(osb.Gone, "")
	case call.Action == record.Delete:
		delete(c.services, call.ID)
		return success(osb.Done, "")
	case svc == nil || !svc.works:
		return failure(osb.NotFound, "")
	case svc.moving != "":
		return failure(osb.Busy, "")
	case call.Plan.ID == svc.plan:
		return success(osb.Done, "")
	case call.Plan.ID == small.ID && !c.shrinks:
		return failure(osb.Refused, "")
	case call.Plan.ID == large.ID && !svc.uncounted && !svc.grantedLarge:
		c.checkQuota(namespace, call.ID)
	}
	if c.chance(50) {
		svc.moving, svc.shrinkUnseen = call.Plan.ID, call.Plan.ID == small.ID
		return success(osb.Accepted, "")
	}
	svc.plan, svc.shrinkUnseen = call.Plan.ID, false
	return success(osb.Done, "")
}

func (c *tenancy) provision(namespace string, call lifecycle.Call) reply {
	svc := c.services[call.ID]
	switch {
	case svc != nil && svc.plan != call.Plan.ID:
		return failure(osb.Conflict, "")
	case svc != nil && svc.works:
		return success(osb.Existed, "")
	case svc == nil:
		svc = &hosted{plan: call.Plan.ID, owner: namespace, takenBy: "an order"}
		c.services[call.ID], c.ids = svc, append(c.ids, call.ID)
	}
	if c.chance(c.faults) {
		return failure(osb.Failed, "")
	}
	if svc.works = true; svc.plan == large.ID {
		c.checkQuota(namespace, call.ID)
	}
	return success(osb.Done, "")
}
