package cli

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/install"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

var columnGaps = regexp.MustCompile(`([^\s│]) {2,}`)

// wantRows looks for whole lines, or the starts of lines, in this order, with | between the columns.
func wantRows(t *testing.T, output string, rows ...string) {
	t.Helper()
	rest := "\n" + columnGaps.ReplaceAllString(output, "$1|")
	for _, row := range rows {
		at := strings.Index(rest, "\n"+row)
		if at < 0 {
			t.Fatalf("want the row %q, in order, in:\n%s", row, output)
		}
		rest = rest[at+1:]
	}
}

// asViewer returns the flags of a user who may read Chandler's objects in the test's namespace, and nothing else.
func asViewer(e *harness.Env) []string {
	e.Create(&rbacv1.RoleBinding{
		ObjectMeta: e.Meta("viewer"), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "chandler-view"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "viewer"}},
	})
	e.Eventually("the viewer's rights", func() bool { return e.Kubectl("auth", "can-i", "list", "serviceinstances", "--as", "viewer").Code == 0 })
	return []string{"--as", "viewer", "-n", e.Namespace}
}

func TestTreeShowsEachObjectUnderItsParent(t *testing.T) {
	e := harness.New(t)
	other := e.NewNamespace("other")
	db, typo, guest, stray := e.Instance("db"), e.Instance("typo"), e.Binding("guest", "db"), e.Binding("stray", "absent")
	db.Labels, db.Spec.ShareWith, typo.Spec.Plan = map[string]string{"team": e.Namespace}, []v1.Share{{Namespace: other}}, "smal\x1b[2J"
	guest.Namespace, guest.Spec.InstanceRef.Namespace = other, e.Namespace
	e.Create(db, typo, guest, stray)
	e.Bind("app", "db")
	e.WaitReady(guest)
	e.WaitStalled(typo, condition.PlanNotFound)
	e.WaitReason(stray, condition.WaitingForInstance)
	broker, class := "broker "+e.Broker.Object.Name, e.Broker.Service.Name

	out := e.Chandler("tree", "-n", e.Namespace).OK()
	wantRows(t, out, broker+"|-|Ready\n", "└─ instance db|"+class+"/small|Ready\n", "   └─ binding app|-|Ready\n", "      └─ secret app|-|Ready\n",
		"instance absent|-|Missing\n", "└─ binding stray|-|WaitingForInstance|", "instance typo|"+class+"/smal|Stalled|PlanNotFound: plan ")
	if strings.Contains(out, "\x1b") || strings.Count(out, "\nbroker ") != 1 {
		t.Errorf("want one broker and no escape sequence:\n%q", out)
	}
	wantRows(t, e.Chandler("tree", "-n", other).OK(), "instance "+e.Namespace+"/db|-|Unknown\n", "└─ binding guest|-|Ready")
	wantRows(t, e.Chandler(append([]string{"tree"}, asViewer(e)...)...).OK(), broker+"|-|Unknown\n", "└─ instance db", "      └─ secret app|-|Unknown")

	var tree actions.Tree
	e.Must(json.Unmarshal([]byte(e.Chandler("tree", "-A", "-l", "team="+e.Namespace, "-o", "json").OK()), &tree))
	e.Get(db)
	if len(tree.Roots) != 1 || len(tree.Roots[0].Children) != 1 {
		t.Fatalf("want one broker with one instance, got %+v", tree)
	}
	if node := tree.Roots[0].Children[0]; node.ExternalID != db.Status.ExternalID || len(node.Children) != 2 || node.Children[1].Namespace != other {
		t.Errorf("want the instance with its id and both bindings, got %+v", node)
	}
}

func TestCostSumsListPricesAndWritesNoFormula(t *testing.T) {
	e := harness.Unregistered(t)
	service := faultybroker.NewService(e.Broker.Service.Name, "small", "=1+1;@x", "free", "secret")
	service.Plans[0].Metadata = json.RawMessage(`{"costs": [{"amount": {"usd": 0.1}, "unit": "HOURLY"}, {"amount": {"usd": 2}, "unit": "1GB"}]}`)
	service.Plans[1].Metadata = json.RawMessage(`{"costs": [{"amount": {"eur": 120}, "unit": "YEARLY"}]}`)
	service.Plans[1].ID, service.Plans[3].Free = "odd", new(false)
	e.Broker.SetCatalog(service)
	e.Register(e.Broker)
	var all []*v1.ServiceInstance
	for i, plan := range []string{"small", "small", "odd", "free", "secret", "absent"} {
		all = append(all, e.Instance(fmt.Sprint("db", i)))
		all[i].Spec.Plan, all[i].Spec.DeletionPolicy = plan, v1.DeletionPolicyRetain
		e.Create(all[i])
	}
	e.WaitReady(all[0], all[1], all[2], all[3], all[4])
	e.Remove(all[0])

	row := e.Namespace + "," + e.Broker.Object.Name + "," + service.Name + ","
	want := "namespace,broker,class,plan,services,retained,each,monthly,currency,other_charges\n" +
		row + "'=1+1;'@x,1,0,10.00,10.00,EUR,\n" + row + "free,1,0,0.00,0.00,,\n" + row + "secret,1,0,,,,\n" + row + "small,2,1,73.00,146.00,USD,2 USD (1GB)\n"
	if diff := cmp.Diff(want, e.Chandler("cost", "-n", e.Namespace, "-o", "csv").OK()); diff != "" {
		t.Error(diff)
	}
	row = strings.ReplaceAll(row, ",", "|")
	wantRows(t, e.Chandler("cost", "-n", e.Namespace).OK(), row+"secret|1|-|-|no price is listed",
		row+"small|2|73.00 USD|146.00 USD|1 retained; plus 2 USD (1GB)", "Total:|10.00 EUR + 146.00 USD a month")

	var costs actions.Costs
	e.Must(json.Unmarshal([]byte(e.Chandler(append([]string{"cost", "-o", "json"}, asViewer(e)...)...).OK()), &costs))
	if fmt.Sprint(costs.Totals) != "[{10 EUR} {73 USD}]" || len(costs.Caveats) != 2 {
		t.Errorf("want a tenant's total without the receipt, and caveats for that and the unpriced plan; got %+v", costs)
	}
}

func TestDoctorNamesWhatIsWrongAndACureThatWorks(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	doctor := func(args ...string) harness.Result {
		return e.Chandler(append([]string{"doctor", "-n", e.Namespace}, args...)...)
	}
	// A new cluster may still lack its mutating policies, which is a warning.
	wantRows(t, doctor().OK(), "types|ok", "policies|", "roles|ok", "namespace|ok", "instances|ok|1 of 1 ready", "brokers|ok|1 of 1", "receipts|ok")

	typo, stray := e.Instance("typo"), e.Binding("stray", "absent")
	typo.Spec.Plan = "smal"
	e.Create(typo, stray)
	e.Edit(db, func() { db.Spec.DeletionPolicy = v1.DeletionPolicyRetain })
	e.Remove(db)
	e.WaitStalled(typo, condition.PlanNotFound)
	e.WaitReason(stray, condition.WaitingForInstance)

	sick := doctor("--stuck-after", "0s")
	sick.Fails("found 1 error and ")
	wantRows(t, sick.Stdout, "controller|ok|led by ", "instances|error|0 of 1", "bindings|warning", "receipts|warning",
		"error: ServiceInstance "+e.Namespace+"/typo: PlanNotFound", `  Cause:|plan "smal"`,
		"warning: ServiceBinding "+e.Namespace+"/stray: WaitingForInstance", "warning: Receipt ")
	tenant := doctor(asViewer(e)...)
	tenant.Fails("found 1 error; skipped 7 checks")
	wantRows(t, tenant.Stdout, "types|skipped|you may not", "instances|error", "bindings|ok")

	e.Chandler(strings.Fields(regexp.MustCompile(`chandler (adopt [^.]*)`).FindStringSubmatch(sick.Stdout)[1])...).OK()
	e.WaitReady(e.Instance("db"))
	e.Remove(typo, stray)
	// The lease of a shard with no brokers is no fault.
	e.Create(&coordinationv1.Lease{ObjectMeta: e.Meta(naming.Lease("retired"))})
	wantRows(t, doctor().OK(), "controller|ok|led by ", "instances|ok|1 of 1", "receipts|ok")
	doctor("--global-namespace", "absent").Fails("1 error")
	for _, command := range []string{"doctor", "tree", "cost"} {
		e.Chandler(command, "-n", e.Namespace+"x").Fails("does not exist; did you mean")
	}
}

func TestSurveyComparesPartsWithTheCluster(t *testing.T) {
	e := harness.Unregistered(t)
	files, want := fstest.MapFS{}, map[string]install.State{}
	for revision, standing := range map[string]install.State{"": install.Missing, "1": install.Older, "2": install.Current, "3": install.Newer} {
		name := e.Namespace + "-r" + revision
		want[name], files[name] = standing, &fstest.MapFile{Data: []byte("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\n" +
			"metadata: {name: " + name + ", annotations: {chandler.dev/schema-revision: '2'}}")}
		if standing != install.Missing {
			e.Create(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"chandler.dev/schema-revision": revision}}})
		}
	}
	parts, err := install.Compare(t.Context(), e.Client, files)
	e.Must(err)
	got := map[string]install.State{}
	for _, part := range parts {
		got[part.Name] = part.State
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
