package check_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/examples/nats"
	"github.com/chandler-catalog/chandler/internal/check"
	"github.com/chandler-catalog/chandler/internal/parameters"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
)

// TestMain lets many tests run at once, since they mostly wait. A -parallel on the command line still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	m.Run()
}

var changes = []fb.Kind{fb.Provision, fb.Update, fb.Bind, fb.Unbind, fb.Deprovision}

// rig is a faulty broker, and the options for its whole lifecycle.
type rig struct {
	*fb.Broker
	t    *testing.T
	opts check.Options
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	b := fb.Start(t, fb.Options{})
	return &rig{b, t, check.Options{
		URL: b.URL(), Login: check.Login{Username: fb.Username, Password: fb.Password},
		Lifecycle: &check.Lifecycle{Plan: fb.SmallPlan, SecondPlan: fb.LargePlan},
	}}
}

// run fails the test if the report shows a secret, or is silent about something that the broker still has.
func (r *rig) run(ctx context.Context) check.Report {
	r.t.Helper()
	var shown strings.Builder
	r.opts.Progress = func(format string, args ...any) { fmt.Fprintf(&shown, format, args...) }
	report, err := check.Run(ctx, r.opts)
	if err != nil {
		r.t.Fatal(err)
	}
	for _, in := range r.Instances() {
		if !strings.Contains(shown.String(), in.ID) {
			r.t.Errorf("instance %s was never announced", in.ID)
		}
		if in.Alive && !slices.ContainsFunc(report.Left, func(l check.Leftover) bool { return l.InstanceID == in.ID && l.BindingID == "" }) {
			r.t.Errorf("instance %s has leaked: %+v", in.ID, report)
		}
	}
	for _, b := range r.LiveBindings() {
		if !slices.ContainsFunc(report.Left, func(l check.Leftover) bool { return l.BindingID == b.ID }) {
			r.t.Errorf("binding %s has leaked: %+v", b.ID, report)
		}
	}
	if all := fmt.Sprint(shown.String(), report); strings.Contains(all, fb.Password) || strings.Contains(all, fb.PasswordPrefix) {
		r.t.Errorf("a secret is shown: %s", all)
	}
	return report
}

// wantFindings takes "severity id" for each rule. It overlooks that the faulty broker echoes no request identity.
func wantFindings(t *testing.T, report check.Report, want ...string) {
	t.Helper()
	var got []string
	for _, f := range report.Findings {
		if f.Rule == "" || f.Seen == "" || f.Fix == "" || slices.Contains(report.Passed, f.ID) {
			t.Errorf("an incomplete finding, or one that also passed: %+v", f)
		}
		if f.ID != "request-identity" {
			got = append(got, string(f.Severity)+" "+f.ID)
		}
	}
	if got = slices.Compact(slices.Sorted(slices.Values(got))); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got %q, want %q in %+v", got, want, report.Findings)
	}
}

func wantPassed(t *testing.T, report check.Report, ids ...string) {
	t.Helper()
	for _, id := range ids {
		if !slices.Contains(report.Passed, id) {
			t.Errorf("%s was not tried, or did not hold", id)
		}
	}
}

func wantFinished(t *testing.T, report check.Report) {
	t.Helper()
	if report.Stopped != "" || len(report.Left) > 0 {
		t.Errorf("stopped: %q; left: %+v", report.Stopped, report.Left)
	}
}

func TestTheNATSBrokerPassesWithoutAWarningAtEveryVersion(t *testing.T) {
	t.Parallel()
	provider, err := nats.Start(0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = provider.Close() })
	server := httptest.NewServer(provider.Broker(nil).Handler)
	defer server.Close()
	for minor := 11; minor <= 17; minor++ {
		report, err := check.Run(t.Context(), check.Options{
			URL: server.URL, APIVersion: fmt.Sprint("2.", minor), Login: check.Login{Username: nats.BrokerUsername, Password: nats.BrokerPassword},
			Lifecycle: &check.Lifecycle{Plan: "small", SecondPlan: "medium"},
		})
		wantFinished(t, report)
		if err != nil || len(report.Findings)+len(report.Skipped) > 0 {
			t.Errorf("2.%d: got %+v, %v", minor, report, err)
		}
		if wantPassed(t, report, "bind-invalid", "bind-endpoints"); minor == 17 {
			wantPassed(t, report, "bind-rotation", "catalog-draft")
		}
	}
}

func TestByDefaultItOnlyReads(t *testing.T) {
	r := newRig(t)
	r.opts.Lifecycle = nil
	report := r.run(t.Context())
	wantFinished(t, report)
	if len(report.Findings) != 1 || report.Findings[0].ID != "request-identity" || r.Count(changes...) > 0 {
		t.Errorf("got %+v after %v", report.Findings, r.Calls())
	}
}

func TestACorrectBrokerPassesAndSeesACorrectPlatform(t *testing.T) {
	for _, async := range []bool{false, true} {
		t.Run(fmt.Sprint("async ", async), func(t *testing.T) {
			r := newRig(t)
			service := fb.DefaultService()
			service.Plans[0].MaintenanceInfo.Version, service.Plans[1].MaintenanceInfo.Version = "1.0.0", "2.0.0"
			r.SetCatalog(service)
			tried := []string{"maintenance-conflict", "create-conflict", "bind-rotation", "delete-repeat"}
			if async {
				r.Every(changes...).Async(fb.Async{Polls: 1})
				tried = append(tried, "async-required", "async-repeat", "poll-ends")
			}
			report := r.run(t.Context())
			wantFinished(t, report)
			wantFindings(t, report)
			wantPassed(t, report, tried...)
			if in := r.Instances(); len(in) != 1 || in[0].PlanID != fb.LargePlanID {
				t.Errorf("want one instance, moved to the second plan; got %+v", in)
			}
			if v := r.Violations(); len(v) != 1 || !strings.Contains(v[0].Problem, "X-Broker-API-Version") {
				t.Errorf("want only the probe with no version, got %v", v)
			}
		})
	}
}

func TestQuirksAreFlaggedWhereTheyDepartFromTheStandard(t *testing.T) {
	for name, test := range map[string]struct {
		quirk fb.Quirk
		async bool
		want  []string
	}{
		"old dialect":             {fb.OldDialect, false, []string{"warning version-newer", "warning content-type", "error auth-status"}},
		"refuses empty values":    {fb.RefusesEmptyValues, true, nil},
		"200 and a bad dashboard": {fb.LooseProvisionReplies, false, []string{"error create-status", "warning reply-fields"}},
		"202 with no operation":   {fb.LooseProvisionReplies, true, []string{"warning reply-fields"}},
		"repeat conflicts":        {fb.RepeatConflicts, true, []string{"warning create-repeat", "warning async-repeat"}},
		"repeat fails":            {fb.RepeatFails, true, []string{"error create-repeat", "error async-repeat"}},
		"repeat claims done":      {fb.RepeatClaimsDone, true, []string{"error async-repeat"}},
		"dead password":           {fb.RepeatBindGivesDeadPassword, false, []string{"warning create-repeat", "error bind-stable"}},
		"credentials in a 202":    {fb.AcceptedBindHasEmptyCredentials, false, []string{"error bind-accepted"}},
		"credentials on repeat":   {fb.CredentialsOnlyOnRepeat, false, []string{"error bind-credentials"}},
		"idle poll says failed":   {fb.IdlePollSaysFailed, false, []string{"error poll-unknown", "warning poll-idle"}},
		"idle poll errs":          {fb.IdlePollErrs, false, []string{"error poll-unknown", "warning poll-idle"}},
		"no update, never gone":   {fb.NoUpdateAndNeverGone, false, []string{"error update-status", "error delete-repeat"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if r.SetQuirks(test.quirk); test.async {
				r.Every(fb.Provision).Async(fb.Async{Polls: 1})
			}
			report := r.run(t.Context())
			wantFinished(t, report)
			wantFindings(t, report, test.want...)
		})
	}
}

func TestOtherFaultsAreFlagged(t *testing.T) {
	// later scripts the call of a kind that comes after n others.
	later := func(r *rig, kind fb.Kind, n, status int, body string) {
		r.Every(kind).AfterWork().Hook(func(fb.Call) {
			if r.Count(kind) == n {
				r.Next(kind).Header("Content-Type", "application/json").Reply(status, body)
			}
		})
	}
	extra := func(field, value string) func(*rig) {
		return func(r *rig) {
			r.OnBind(func(b *fb.Binding) { b.Extra = map[string]json.RawMessage{field: json.RawMessage(value)} })
		}
	}
	for name, test := range map[string]struct {
		script func(*rig)
		want   string
	}{
		"any login":      {func(r *rig) { r.SetNoAuth() }, "error auth-required"},
		"no login":       {func(r *rig) { r.SetNoAuth(); r.opts.Login = check.Login{} }, "warning auth-required"},
		"needs version":  {func(r *rig) { later(r, fb.Catalog, 1, 500, `{}`) }, "warning version-missing"},
		"bare error":     {func(r *rig) { later(r, fb.Catalog, 1, 400, `no`) }, "warning error-body"},
		"web page":       {func(r *rig) { r.Every(fb.Catalog).Reply(200, "<html>") }, "error catalog-reply"},
		"fetches all":    {func(r *rig) { r.Next(fb.FetchInstance).Reply(200, `{}`) }, "error fetch-unknown"},
		"stale plan":     {func(r *rig) { later(r, fb.FetchInstance, 2, 200, `{"plan_id":"db-small-id"}`) }, "error fetch-reply"},
		"no conflict":    {func(r *rig) { later(r, fb.Provision, 2, 200, `{}`) }, "error create-conflict"},
		"any plan":       {func(r *rig) { later(r, fb.Provision, 3, 201, `{}`) }, "error create-invalid"},
		"no rotation":    {func(r *rig) { later(r, fb.Bind, 2, 400, `{}`) }, "error bind-rotation"},
		"204":            {func(r *rig) { r.Next(fb.Deprovision).AfterWork().Reply(204, "") }, "error delete-status"},
		"fails later":    {func(r *rig) { r.Next(fb.Provision).Async(fb.Async{Fail: "no room"}) }, "error poll-ends"},
		"drain":          {extra("syslog_drain_url", `"syslog://logs.invalid"`), "error bind-requires"},
		"numeric ports":  {extra("endpoints", `[{"host":"db","ports":[5432]}]`), "warning reply-fields, warning bind-endpoints"},
		"expired":        {extra("metadata", `{"expires_at":"2001-01-01T00:00:00.0Z"}`), "warning reply-fields"},
		"no credentials": {func(r *rig) { r.OnBind(func(b *fb.Binding) { b.Credentials = nil }) }, "warning bind-credentials"},
		"unknown state": {func(r *rig) {
			r.Next(fb.Bind).Async(fb.Async{})
			r.Next(fb.PollBinding).Reply(200, `{"state":"in_progress"}`)
		}, "error poll-reply"},
		"202 unasked": {func(r *rig) {
			r.Next(fb.Provision).Async(fb.Async{})
			later(r, fb.Provision, 5, 202, `{}`)
		}, "error async-required, error poll-reply"},
		"new ids": {func(r *rig) {
			renumbered := fb.DefaultService()
			renumbered.Plans[1].ID, r.opts.Lifecycle = "another", nil
			r.Next(fb.Catalog).AfterWork().Hook(func(fb.Call) { r.SetCatalog(renumbered) })
		}, "error catalog-stable"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			test.script(r)
			wantFindings(t, r.run(t.Context()), strings.Split(test.want, ", ")...)
		})
	}
}

func TestCatalogFaultsAreNamedOnce(t *testing.T) {
	const draft = `"$schema":"http://json-schema.org/draft-04/schema#"`
	schema := func(s string) func(*fb.Service) {
		return func(service *fb.Service) { service.Plans[0].Schemas = fb.Schemas("", "", s) }
	}
	for seen, test := range map[string]struct {
		edit func(*fb.Service)
		want string
	}{
		"description is missing": {func(s *fb.Service) { s.Plans[0].Description = "" }, "error catalog-fields"},
		"id is missing":          {func(s *fb.Service) { s.Plans[1].ID = "" }, "error catalog-fields"},
		"there are no plans":     {func(s *fb.Service) { s.Plans = nil }, "error catalog-fields"},
		`requires has "gpu"`:     {func(s *fb.Service) { s.Requires = []string{"gpu"} }, "error catalog-fields"},
		"no semantic version":    {func(s *fb.Service) { s.Plans[0].MaintenanceInfo.Version = "v1.2" }, "error catalog-fields"},
		"has the same id as":     {func(s *fb.Service) { s.Plans[1].ID = s.Plans[0].ID }, "error catalog-unique"},
		"listed twice":           {func(s *fb.Service) { s.Plans[1].Name = s.Plans[0].Name }, "error catalog-unique"},
		`"my\x1b[2J db"`:         {func(s *fb.Service) { s.Name = "my\x1b[2J db" }, "warning catalog-names"},
		"draft-07":               {schema(`{"$schema":"http://json-schema.org/draft-07/schema#"}`), "warning catalog-draft"},
		"2019-09":                {schema(`{"$schema":"https://json-schema.org/draft/2019-09/schema"}`), "warning catalog-draft"},
		"2020-12":                {schema(`{"$schema":"https://json-schema.org/draft/2020-12/schema"}`), "warning catalog-draft"},
		`declares "https:`:       {schema(`{"$schema":"https://json-schema.org/draft-04/schema#"}`), "warning catalog-draft"},
		"reads it as draft 4":    {schema(`{"$schema":"http://json-schema.org/draft-06/schema#","exclusiveMinimum":1}`), "warning catalog-draft"},
		"has no $schema":         {schema(`{"type":"object"}`), "error catalog-schemas"},
		"another document":       {schema(`{` + draft + `,"$ref":"other.json"}`), "error catalog-schemas"},
		"rules of its draft":     {schema(`{` + draft + `,"type":"text"}`), "error catalog-schemas"},
		"larger than 64":         {schema(`{` + draft + `,"title":"` + strings.Repeat("x", 64<<10) + `"}`), "error catalog-schemas"},
	} {
		t.Run(seen, func(t *testing.T) {
			r := newRig(t)
			service := fb.DefaultService()
			test.edit(&service)
			r.SetCatalog(service)
			r.opts.Lifecycle, r.opts.APIVersion = nil, "2.14"
			report := r.run(t.Context())
			if wantFindings(t, report, test.want); len(report.Findings) != 1 || !strings.Contains(report.Findings[0].Seen, seen) {
				t.Errorf("got %+v", report.Findings)
			}
		})
	}
}

func TestRealCatalogsAreReadToTheEnd(t *testing.T) {
	if os.Getenv("CHANDLER_CORPUS") == "" {
		t.Skip("CHANDLER_CORPUS is not set")
	}
	files, _ := filepath.Glob(filepath.Join(os.Getenv("CHANDLER_CORPUS"), "catalogs", "*.json"))
	if len(files) == 0 {
		t.Fatal("the corpus has no catalogs")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			r := newRig(t)
			r.SetRawCatalog(data)
			r.opts.Lifecycle = nil
			report := r.run(t.Context())
			t.Log(report.Findings)
			if wantFinished(t, report); !slices.Contains(report.Passed, "catalog-stable") {
				t.Errorf("got %+v", report)
			}
		})
	}
}

func TestSecretsThatTheBrokerRepeatsAreStruckOut(t *testing.T) {
	const parameter = fb.PasswordPrefix + "in a\nparameter"
	r := newRig(t)
	var err error
	data, _ := json.Marshal(map[string]string{"key": parameter})
	if r.opts.Lifecycle.Parameters, err = parameters.Merge(nil, []parameters.Source{{Secret: true, Data: data}}); err != nil {
		t.Fatal(err)
	}
	r.Next(fb.FetchBinding).Reply(500, `{"description":"cannot store `+fb.PasswordPrefix+`never-sent"}`)
	r.Next(fb.Unbind).Hook(func(fb.Call) {
		r.Next(fb.Update).Reply(500, fmt.Sprintf(`{"description":%q}`, "saw "+r.Bindings()[0].Password+", "+fb.Password+", "+parameter))
	})
	report := r.run(t.Context())
	wantFindings(t, report, "error fetch-reply", "error update-status")
	if all := fmt.Sprint(report); !strings.Contains(all, "saw [redacted], [redacted], [redacted]") {
		t.Errorf("got %s", all)
	}
}

func TestAnOrderThatCannotBeMetMakesNothing(t *testing.T) {
	for want, order := range map[string]check.Lifecycle{
		"choose one with --class: db, cache": {Plan: "small"},
		`did you mean "small"?`:              {Class: "db", Plan: "smal"},
		"the same plan as --plan":            {Class: "db", Plan: "small", SecondPlan: fb.SmallPlanID},
		"/size is required":                  {Class: "cache", Plan: "tiny"},
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			cache := fb.NewService("cache", "tiny")
			cache.Plans[0].Schemas = fb.Schemas(`{"required":["size"]}`, "", "")
			r.SetCatalog(fb.DefaultService(), cache)
			r.opts.Lifecycle = &order
			if report := r.run(t.Context()); !strings.Contains(report.Stopped, want) || r.Count(changes...) > 0 {
				t.Errorf("stopped with %q after %v", report.Stopped, r.Calls())
			}
		})
	}
}
