package catalog

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// listing has two brokers. At data, ids that start with "old" have left the catalog, and the
// second plan of "queue" has not arrived yet.
func listing(t *testing.T) Listing {
	a := mustImport(t, data, Entries{},
		service("pg", "postgresql", plan("s", "small"), plan("l", "large"), plan("old-t", "tiny"), plan("old-l", "large")),
		service("old-pg", "postgresql", plan("old-s", "small")),
		service("old-m", "mysql", plan("old-s", "small")),
		service("r", "redis", plan("s", "small")),
		service("q", "queue", plan("s", "small"), plan("late", "late")),
		service("t1", "twin", plan("a", "same"), plan("b", "same")), service("t2", "twin"), service("t3", "t1"))
	b := mustImport(t, types.NamespacedName{Namespace: "team", Name: "cache"}, Entries{}, service("r", "redis", plan("s", "small")))
	l := Listing{Classes: append(a.Classes, b.Classes...)}
	plans := map[*v1.ServiceClass][]*v1.ServicePlan{}
	for _, c := range l.Classes {
		c.Status.Removed = strings.HasPrefix(c.Spec.ID, "old")
		for _, p := range slices.Concat(a.Plans, b.Plans) {
			if p.Spec.Broker != c.Spec.Broker || p.Spec.Class.ID != c.Spec.ID || p.Spec.ID == "late" {
				continue
			}
			if p.Status.Removed = strings.HasPrefix(p.Spec.ID, "old"); p.Status.Removed {
				c.Status.Plans--
			}
			plans[c] = append(plans[c], p)
		}
	}
	l.Plans = func(c *v1.ServiceClass) []*v1.ServicePlan { return plans[c] }
	return l
}

func TestLookupResolvesOrNamesTheWayOut(t *testing.T) {
	l := listing(t)
	for _, c := range []struct {
		class, plan string
		broker      *v1.Reference
		kind        LookupKind
		want        string
	}{
		{class: "postgresql", plan: "large", want: "data/pg/l"},
		{class: "pg", plan: "s", want: "data/pg/s"},
		{class: "t1", plan: "b", want: "data/t1/b"},
		{class: "redis", broker: &v1.Reference{Name: "cache"}, want: "cache/r/s"},
		{class: "queue", plan: "small", want: "data/q/s"},
		{class: "redis", kind: Ambiguous, want: "{name: cache, namespace: team}, {name: data, namespace: global}"},
		{class: "twin", kind: Ambiguous, want: `ids: "t1", "t2"`},
		{class: "t1", plan: "same", kind: Ambiguous, want: `ids: "a", "b"`},
		{class: "pg", kind: Ambiguous, want: `set spec.plan to one of "large", "small"`},
		{class: "postgres", kind: ClassNotFound, want: `did you mean "postgresql"?`},
		{class: "Redis", kind: ClassNotFound, want: `did you mean "redis"?`},
		{class: l.Classes[0].Name, kind: ClassNotFound, want: `Kubernetes object; did you mean "postgresql"?`},
		{class: "kafka", kind: ClassNotFound, want: `any broker. Classes: "postgresql", "queue", "redis", "t1", "twin". See: chandler marketplace`},
		{class: "redis", broker: &v1.Reference{Name: "cahce"}, kind: ClassNotFound, want: `did you mean "cache"?`},
		{class: "redis", broker: &v1.Reference{Name: "cache", Namespace: "global"}, kind: ClassNotFound, want: `"team/cache"`},
		{class: "pg", plan: "smal", kind: PlanNotFound, want: `did you mean "small"? Plans: "large", "small". See: chandler marketplace postgresql`},
		{class: "t2", kind: PlanNotFound, want: "no plans"},
		{class: "mysql", kind: Removed, want: `left the catalog of broker "data"`},
		{class: "pg", plan: "tiny", kind: Removed, want: `Plans: "large", "small"`},
		{class: "queue", kind: Incomplete, want: "being imported"},
		{class: "queue", plan: "late", kind: Incomplete, want: "being imported"},
	} {
		var got string
		var kind LookupKind
		class, err := l.Class(c.class, c.broker)
		if err == nil {
			var p *v1.ServicePlan
			if p, err = l.Plan(class, c.plan); err == nil {
				got = p.Spec.Broker + "/" + class.Spec.ID + "/" + p.Spec.ID
			}
		}
		if e, ok := errors.AsType[*LookupError](err); ok {
			got, kind = e.Message, e.Kind
		}
		if kind != c.kind || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s %s", c, kind, got)
		}
	}
}

func TestASuccessorNeedsVanishedIDsAndUniqueNames(t *testing.T) {
	l := listing(t)
	for _, c := range []struct{ classID, class, planID, plan, want string }{
		{"old-pg", "postgresql", "old-s", "small", "pg/s"},
		{"pg", "postgresql", "old-l", "large", "pg/l"},
		{"gone", "redis", "gone", "small", "r/s"},
		{"pg", "postgresql", "s", "large", ""},
		{"r", "postgresql", "s", "small", ""},
		{"pg", "postgresql", "old-t", "tiny", ""},
		{"gone", "twin", "gone", "same", ""},
		{"gone", "queue", "gone", "small", ""},
	} {
		got := ""
		if class, p := l.Republished(data, v1.CatalogEntry{ID: c.classID, Name: c.class}, v1.CatalogEntry{ID: c.planID, Name: c.plan}); class != nil {
			got = class.Spec.ID + "/" + p.Spec.ID
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
