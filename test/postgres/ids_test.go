package postgres

import (
	"encoding/json"
	"testing"

	"github.com/chandler-catalog/chandler/osb"
)

func (r *rig) bindOnPlan(instance, id, plan string) (l login) {
	r.t.Helper()
	result, err := r.provider.Bind(r.t.Context(), osb.BindRequest{Ref: ref(instance, id, plan)})
	r.ok(err)
	r.ok(json.Unmarshal(result.Credentials, &l))
	return l
}

func TestABindMustNameACatalogPlanOrTheInstancesOwn(t *testing.T) {
	r := newRig(t)
	r.provision("db")
	wantRefused := func(service, plan string) {
		t.Helper()
		_, err := r.provider.Bind(t.Context(), osb.BindRequest{Ref: osb.Ref{InstanceID: "db", BindingID: "refused", ServiceID: service, PlanID: plan}})
		r.wantKind(err, osb.Refused, "the catalog has no plan")
		r.wantKind(r.remove("db", "refused"), osb.Gone)
	}
	wantRefused("other", "small")
	wantRefused("pg", "other")

	r.provider = r.start("{service: {id: pg}, plans: [{name: later, id: later, connectionLimit: 5}]}")
	wantRefused("pg", "tiny")
	r.connect(r.bindOnPlan("db", "first", "small").URI)
	_, err := r.provider.Bind(t.Context(), osb.BindRequest{Ref: osb.Ref{InstanceID: "db", BindingID: "rotated"}, PredecessorID: "first"})
	r.ok(err)
}
