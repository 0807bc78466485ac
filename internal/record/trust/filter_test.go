package trust_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
)

var (
	noon   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	future = noon.AddDate(50, 0, 0)
)

// fill gives every field a value, so that one which is added to the format is covered too.
func fill(v reflect.Value) {
	switch v.Interface().(type) {
	case time.Time:
		v.Set(reflect.ValueOf(future))
		return
	case json.RawMessage:
		v.SetBytes([]byte("{}"))
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString("https://x")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(1)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	default:
		for _, field := range v.Fields() {
			fill(field)
		}
	}
}

func fullRecord(role record.Role) record.Record {
	var rec record.Record
	fill(reflect.ValueOf(&rec).Elem())
	r := &rec.Resources[0]
	r.Role, r.State, r.Sending.Action, r.Operation.Action = role, record.MayExist, record.Create, record.Create
	return rec
}

// fieldsSet names the fields of a struct that are not zero.
func fieldsSet[T record.Record | record.Resource](of T) (names []string) {
	for field, value := range reflect.ValueOf(of).Fields() {
		if !value.IsZero() {
			names = append(names, field.Name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

func apply(t *testing.T, kind record.Kind, untrusted record.Record) record.Record {
	t.Helper()
	rec, err := trust.Filter{Kind: kind, Now: noon, Timeout: time.Minute}.Apply(untrusted)
	if err != nil {
		t.Fatal(err)
	}
	return rec
}

func TestAnAnnotationKeepsOnlyTheAllowedFields(t *testing.T) {
	want := func(got []string, lists ...[]string) {
		t.Helper()
		if diff := cmp.Diff(slices.Sorted(slices.Values(slices.Concat(lists...))), got); diff != "" {
			t.Errorf("the fields that were kept (-want +got):\n%s", diff)
		}
	}
	ofRecords := []string{"Version", "Holder", "Claim", "Broker", "Service", "Plan", "IDCount", "Retry", "Attempts", "Resources"}
	want(fieldsSet(apply(t, record.Instance, fullRecord(record.Current))), ofRecords, []string{"Requested", "Defaults", "Updates", "Metadata", "Dashboard"})
	want(fieldsSet(apply(t, record.Binding, fullRecord(record.Current))), ofRecords, []string{"Instance", "HeldID", "StaleRotations"})

	ofResources := []string{"Seed", "Adopted", "Role", "State", "Failure", "LateUntil", "DeleteSent"}
	for _, c := range []struct {
		kind record.Kind
		role record.Role
		more []string
	}{
		{record.Instance, record.Candidate, []string{"Sent", "Stage", "MayPreexist", "ReportedSuccess", "Sending", "Operation"}},
		{record.Instance, record.Current, []string{"Sent", "Created", "Health", "NeedsResync", "OtherPlan", "FailedUpdate", "LateUpdate"}},
		{record.Instance, record.Orphan, []string{"PlanID"}},
		{record.Binding, record.Current, []string{"Sent", "Created", "Health", "BoundPlanID"}},
		{record.Binding, record.Retired, []string{"Sent", "Created", "Replaced", "BoundPlanID"}},
	} {
		want(fieldsSet(apply(t, c.kind, fullRecord(c.role)).Resources[0]), ofResources, c.more)
	}
}

func TestAnAnnotationCannotPutAnythingOff(t *testing.T) {
	r := apply(t, record.Instance, fullRecord(record.Candidate)).Resources[0]
	if !r.Operation.Started.Equal(noon) || !r.Sending.At.Equal(noon) || r.Operation.Uncancellable || !r.LateUntil.Equal(noon.Add(4*time.Minute)) {
		t.Errorf("got %+v with %+v and %+v", r, r.Operation, r.Sending)
	}
}

func TestAnAnnotationsDashboardMustBeAWebAddress(t *testing.T) {
	untrusted := fullRecord(record.Current)
	untrusted.Dashboard = "javascript:alert(1)"
	if got := apply(t, record.Instance, untrusted).Dashboard; got != "" {
		t.Errorf("the dashboard is %q", got)
	}
}

func TestARecordThatChandlerCannotHaveWrittenIsRefused(t *testing.T) {
	for name, edit := range map[string]func(*record.Record){
		"a second service": func(r *record.Record) {
			r.Resources = append(r.Resources, fullRecord(record.Candidate).Resources...)
		},
		"a retired instance":    func(r *record.Record) { r.Resources[0].Role = record.Retired },
		"a count near overflow": func(r *record.Record) { r.IDCount = 1<<31 - 1 },
		"a long name":           func(r *record.Record) { r.Requested.Class = strings.Repeat("x", 17<<10) },
		"huge defaults":         func(r *record.Record) { r.Defaults = make([]byte, 17<<10) },
	} {
		untrusted := fullRecord(record.Current)
		edit(&untrusted)
		if _, err := (trust.Filter{Kind: record.Instance, Now: noon}).Apply(untrusted); err == nil {
			t.Errorf("%s is allowed", name)
		}
	}
}
