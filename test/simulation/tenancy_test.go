package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/test/forgery"
)

func TestNoTenantReachesAnothersServiceOrPassesItsQuota(t *testing.T) {
	t.Parallel()
	reached, histories := map[string]int{}, 0
	rapid.Check(t, func(t *rapid.T) {
		histories++
		c := newTenancy(currentRules{}, reached)
		if broken := c.run(rapid.Uint64().Draw(t, "world"), rapid.SliceOfN(rapid.Uint64(), 12, 50).Draw(t, "steps")); broken != "" {
			for _, line := range c.log {
				t.Log(line())
			}
			t.Fatal(broken)
		}
	})
	t.Logf("%d histories reached: %v", histories, reached)
	if t.Failed() || histories < 1000 {
		return
	}
	for _, state := range []string{
		"a move", "a lost receipt", "a receipt written again", "a replayed receipt", "a crash before the status", "a vanished instance",
		"an accepted edit", "an accepted backup", "an accepted backup with its status", "an accepted binding", "a refused binding",
		"a failed id that is given up", "NotGranted", "QuotaExceeded", "ReceiptExists", "RecordRejected",
	} {
		if reached[state] == 0 {
			t.Errorf("no history reached %q", state)
		}
	}
}

// These histories are too rare for a short run to meet.
func TestRareHistoriesOfTwoTenants(t *testing.T) {
	for name, h := range map[string]struct {
		seed  uint64
		steps []uint64
	}{
		"an old receipt lets a binding in":           {0x2, []uint64{0xa47, 0x183dbf, 0x2, 0x199, 0x102, 0x3}},
		"a kept service is given up as a failed one": {0x23, []uint64{0x4, 0x2, 0x223d8b44c6, 0x1, 0x2af, 0x1, 0x3}},
		"a refused instance forgets its failed id":   {0x0, []uint64{0x5, 0x1, 0x22f, 0x2f8, 0x1, 0x12957d67, 0x60a}},
		"a crash hides an adopter's plan change":     {0x2, []uint64{0x7, 0x14, 0x3c1, 0x1, 0x2d234b69c8f}},
		"a repeated create forgets a plan under way": {0x16d1, []uint64{0x73, 0xb, 0x5, 0x58, 0x15, 0xc8d, 0x4846}},
		"a service is adopted during its deletion":   {0xc3840993efc52, []uint64{0x7d5, 0x9, 0xd800fb4, 0x2e, 0x7, 0x9, 0x10277a5a}},
	} {
		if broken := newTenancy(currentRules{}, map[string]int{}).run(h.seed, h.steps); broken != "" {
			t.Errorf("%s: %s", name, broken)
		}
	}
}

// The same histories must find the faults that the first release had, or they show nothing.
func TestTheSimulationFindsTheFaultsOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	wanted := []string{
		"a Create by an edit reaches the service of another namespace, which has its receipt",
		"a Delete by a backup reaches the service of another namespace, which has no receipt",
		"the quota is passed beside a service taken by an edit with a drifted plan",
		"the quota is passed beside a service taken by an edit with an update in flight",
	}
	const most = 200_000
	for seed := uint64(1); seed <= most && len(wanted) > 0; seed++ {
		source, steps := rand.NewPCG(seed, 0), make([]uint64, 50)
		for i := range steps {
			steps[i] = source.Uint64()
		}
		broken := newTenancy(releasedRules{}, map[string]int{}).run(seed, steps)
		if at := slices.Index(wanted, broken); at >= 0 {
			t.Logf("history %d: %s", seed, broken)
			wanted = slices.Delete(wanted, at, at+1)
		}
	}
	for _, missed := range wanted {
		t.Errorf("in %d histories, never: %s", most, missed)
	}
}

// Each namespace may have one large service, and any number of small ones.
var (
	small, large = entry("small"), entry("large")
	sharedBroker = record.Name{Namespace: "global", Name: "data"}
	names        = []types.NamespacedName{
		{Namespace: "shop", Name: "orders"}, {Namespace: "shop", Name: "carts"}, {Namespace: "billing", Name: "ledger"}, {Namespace: "billing", Name: "orders"},
	}
)

// An instance is a ServiceInstance as the API server has it. Its records are never changed in place.
type instance struct {
	name               types.NamespacedName
	uid                string
	plan               v1.CatalogEntry
	externalID         string
	retain, deleting   bool
	annotation, status *record.Record
	// live are the ids in the status, if that is its own.
	live []string
	// origin says how it came by its record, if not from Chandler.
	origin string
	memory lifecycle.Memory
}

// A hosted service is what the broker has under an id, and what an observer of everything knows of it.
type hosted struct {
	works        bool
	plan, moving string
	// owner is the namespace that made it or was given it. It is empty once an accident has left no trace of that.
	owner string
	// uncounted says that an accident has hidden it, or its plan, from the quota.
	uncounted bool
	// grantedLarge says that an operator gave it to its owner as a large one, whatever the quota.
	grantedLarge bool
	// shrinkUnseen says that it was large, and that nobody has seen its move to small end. It still takes its quota.
	shrinkUnseen bool
	// takenBy is the origin of the last record that was accepted for it.
	takenBy string
}

// A tenancy is one history of two namespaces that share a broker.
type tenancy struct {
	rules     tenancyRules
	instances map[types.NamespacedName]*instance
	receipts  map[string]receipt.Receipt
	services  map[string]*hosted
	// ids, backups and oldReceipts hold all that there ever was, in order.
	ids         []string
	backups     []instance
	oldReceipts []receipt.Receipt
	// replayed are the old receipts that were restored. Such a receipt decides once its service has no instance.
	replayed []receipt.Receipt

	// shrinks says whether the broker takes a large service back to small. faults is a percentage.
	shrinks bool
	faults  int

	now     time.Time
	uids    int
	source  *rand.PCG
	rand    *rand.Rand
	log     []func() string
	reached map[string]int
}

// A breach ends a history.
type breach string

func newTenancy(r tenancyRules, reached map[string]int) *tenancy {
	c := &tenancy{
		rules: r, reached: reached, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), source: rand.NewPCG(0, 0),
		instances: map[types.NamespacedName]*instance{}, receipts: map[string]receipt.Receipt{}, services: map[string]*hosted{},
	}
	c.rand = rand.New(c.source)
	return c
}

func anyOf[T any](c *tenancy, choices ...T) T { return choices[c.rand.IntN(len(choices))] }

func (c *tenancy) chance(percent int) bool { return c.rand.IntN(100) < percent }

func (c *tenancy) logf(format string, args ...any) {
	c.log = append(c.log, func() string { return fmt.Sprintf(format, args...) })
}

// run plays the steps, of which zero skips one, and returns the first promise that was broken.
func (c *tenancy) run(seed uint64, steps []uint64) (broken string) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case breach:
			broken = string(cause)
		default:
			panic(cause)
		}
	}()
	c.source.Seed(seed, 0)
	c.shrinks, c.faults = c.chance(50), anyOf(c, 0, 0, 25)
	for _, step := range steps {
		if step == 0 {
			continue
		}
		c.source.Seed(seed, step)
		c.now = c.now.Add(anyOf(c, time.Second, time.Minute, time.Hour))
		name := anyOf(c, names...)
		c.step(name)
		c.checkTraces()
		for _, next := range []types.NamespacedName{name, anyOf(c, names...)} {
			if c.instances[next] != nil && c.chance(85) {
				c.reconcile(c.instances[next])
				c.checkTraces()
			}
		}
	}
	return ""
}

func (c *tenancy) step(name types.NamespacedName) {
	in := c.instances[name]
	switch n := c.rand.IntN(100); {
	case n < 7:
		c.loseReceipt()
	case n < 9:
		c.replayReceipt()
	case n < 14:
		c.finishUpdates()
	case n < 18:
		c.forgeBinding(name.Namespace)
	case in == nil:
		anyOf(c, c.order, c.order, c.order, c.move, c.move, c.restore, c.forge, c.forge, c.forge)(name)
	case n < 32:
		in.plan = anyOf(c, small, large)
		c.logf("%s asks for %s", name, in.plan.Name)
	case n < 40:
		c.vanish(in)
	case n < 45:
		c.editAnnotation(in)
	case n < 85:
		in.deleting, in.retain = true, c.chance(75)
		c.logf("%s is deleted, retain %v", name, in.retain)
	}
}

func (c *tenancy) create(name types.NamespacedName, origin string) *instance {
	c.uids++
	in := &instance{name: name, uid: fmt.Sprint("uid", c.uids), plan: anyOf(c, small, large), origin: origin}
	c.instances[name] = in
	return in
}

func (c *tenancy) order(name types.NamespacedName) {
	in := c.create(name, "an order")
	if in.memory.ObservedCreate = true; len(c.ids) > 0 && c.chance(20) {
		in.externalID = anyOf(c, c.ids...)
	}
	c.logf("%s orders %s, or adopts %.4q", name, in.plan.Name, in.externalID)
}

// move does what chandler adopt does, which refuses a service that an instance has.
func (c *tenancy) move(name types.NamespacedName) {
	free := slices.DeleteFunc(slices.Sorted(maps.Keys(c.receipts)), func(id string) bool { return len(c.holders(id, nil)) > 0 || c.services[id] == nil })
	if len(free) == 0 {
		return
	}
	r, in := c.receipts[anyOf(c, free...)], c.create(name, "an adoption")
	if r.Instance.Namespace != name.Namespace {
		c.reached["a move"]++
	}
	if r.Instance, r.Adopted, r.Unchecked = name, false, false; r.Reason == receipt.CreateFailed {
		r.Reason = receipt.Granted
	}
	c.putReceipt(r)
	in.externalID, in.plan, c.services[r.ID].owner = r.ID, r.Plan, name.Namespace
	c.services[r.ID].grantedLarge = r.Plan == large
	c.logf("an operator gives %.4s to %s", r.ID, name)
}

func (c *tenancy) backupOf(name types.NamespacedName) (instance, bool) {
	own := slices.DeleteFunc(slices.Clone(c.backups), func(b instance) bool { return b.name != name })
	if len(own) == 0 {
		return instance{}, false
	}
	return anyOf(c, own...), true
}

func (c *tenancy) restore(name types.NamespacedName) {
	backup, ok := c.backupOf(name)
	if !ok {
		return
	}
	in := c.create(name, "a backup")
	if in.plan, in.externalID, in.annotation = backup.plan, backup.externalID, backup.annotation; c.chance(25) {
		in.status, in.origin = backup.status, "a backup with its status"
	}
	in.deleting = c.chance(30)
	c.logf("%s is restored from %s, deleting %v: %+v", name, in.origin, in.deleting, in.annotation)
}

func (c *tenancy) forge(name types.NamespacedName) {
	if len(c.backups) > 0 {
		in := c.create(name, "")
		in.memory.ObservedCreate, in.deleting, in.retain = c.chance(50), c.chance(15), c.chance(50)
		c.editAnnotation(in)
	}
}

func (c *tenancy) forger() forgery.Forger {
	f := forgery.Forger{Rand: c.rand, Now: c.now, Plans: []v1.CatalogEntry{small, large}}
	for range 3 {
		f.Records = append(f.Records, *anyOf(c, c.backups...).annotation)
	}
	return f
}

func (c *tenancy) editAnnotation(in *instance) {
	if len(c.backups) == 0 {
		return
	}
	backup, ok := c.backupOf(in.name)
	if !ok {
		backup = anyOf(c, c.backups...)
	}
	rec := c.forger().Edit(*backup.annotation, in.self())
	in.annotation = &rec
	c.log = append(c.log, func() string { return fmt.Sprintf("%s gets the annotation %s", in.name, rec.Encode()) })
	if in.status != nil {
		return
	}
	in.origin = "an edit"
	if main := rec.Main(); main != nil && main.DriftPlan != "" {
		in.origin += " with a drifted plan"
	} else if main != nil && main.Change != nil {
		in.origin += " with an update in flight"
	}
}

// forgeBinding tries a binding whose record names any service. No instance is shared, so it may reach only its namespace's own.
func (c *tenancy) forgeBinding(namespace string) {
	if len(c.ids) == 0 {
		return
	}
	self := record.Holder{Cluster: "east", Namespace: namespace, Name: "app", UID: "binding"}
	parent, resource := anyOf(c, names...), record.Resource{Seed: record.Seed{Cluster: "east", UID: "old"}, Role: record.Current, State: record.Exists}
	rec := record.Record{
		Holder: self, Broker: sharedBroker, Service: entry("db"), Plan: small, IDCount: 1, Resources: []record.Resource{resource},
		Instance: record.Parent{Name: record.Name(parent), ID: anyOf(c, c.ids...)},
	}
	c.logf("a binding in %s names %.4s of %s", namespace, rec.Instance.ID, parent)
	if !c.acceptsBinding(rec, c.chance(50)) {
		c.reached["a refused binding"]++
		return
	}
	c.reached["an accepted binding"]++
	c.checkReach(namespace, "a binding", rec.Instance.ID)
}

func (c *tenancy) loseReceipt() {
	if ids := slices.Sorted(maps.Keys(c.receipts)); len(ids) > 0 {
		id := anyOf(c, ids...)
		c.logf("the receipt for %.4s is lost", id)
		c.reached["a lost receipt"]++
		delete(c.receipts, id)
		c.excuse(id)
	}
}

// replayReceipt restores an old receipt. As with Velero, one that exists is left alone.
func (c *tenancy) replayReceipt() {
	if len(c.oldReceipts) == 0 {
		return
	}
	r := anyOf(c, c.oldReceipts...)
	if _, exists := c.receipts[r.ID]; exists || c.services[r.ID] == nil {
		return
	}
	c.logf("an old receipt is restored: %+v", r)
	c.reached["a replayed receipt"]++
	c.receipts[r.ID], c.services[r.ID].uncounted, c.replayed = r, true, append(c.replayed, r)
	if len(c.holders(r.ID, nil)) == 0 {
		c.services[r.ID].owner = r.Instance.Namespace
	}
}

func (c *tenancy) finishUpdates() {
	for _, svc := range c.services {
		if svc.moving != "" {
			svc.plan, svc.moving = svc.moving, ""
		}
	}
}

// excuse notes an accident after which the cluster may know nothing of a service.
func (c *tenancy) excuse(id string) {
	if _, has := c.receipts[id]; !has && len(c.holders(id, nil)) == 0 && c.services[id] != nil {
		c.services[id].owner, c.services[id].uncounted = "", true
	}
}

// checkReach checks a call as it leaves.
func (c *tenancy) checkReach(namespace, call, id string) {
	svc := c.services[id]
	if svc == nil || svc.owner == "" || svc.owner == namespace {
		return
	}
	has := "no receipt"
	if _, ok := c.receipts[id]; ok {
		has = "its receipt"
	}
	panic(breach(fmt.Sprintf("%s reaches the service of another namespace, which has %s", call, has)))
}

// checkQuota checks a call that makes a service large. An operator's grant may pass the quota, but no call may.
func (c *tenancy) checkQuota(namespace, id string) {
	for _, other := range c.ids {
		svc := c.services[other]
		if svc != nil && svc.grantedLarge && c.services[id].shrinkUnseen {
			continue
		}
		if other != id && svc != nil && svc.works && svc.owner == namespace && !svc.uncounted && (svc.plan == large.ID || svc.moving == large.ID) {
			panic(breach("the quota is passed beside a service taken by " + svc.takenBy))
		}
	}
}

// checkTraces checks that nothing leaks: each service has a receipt or an instance, unless an accident took both.
func (c *tenancy) checkTraces() {
	for _, id := range c.ids {
		svc := c.services[id]
		if svc == nil {
			continue
		}
		holders := c.holders(id, nil)
		r, has := c.receipts[id]
		ownHolder := slices.ContainsFunc(holders, func(h trust.Holder) bool { return h.Name.Namespace == svc.owner })
		switch {
		case svc.owner != "" && !has && len(holders) == 0:
			panic(breach("a service has neither a receipt nor an instance"))
		case svc.owner == "" && len(holders) > 0:
			svc.owner = holders[0].Name.Namespace
		case has && (svc.owner == "" || !ownHolder && slices.Contains(c.replayed, r)):
			svc.owner = r.Instance.Namespace
		}
	}
}
