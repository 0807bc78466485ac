package cli

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const (
	storeCreate = `{"type":"object","additionalProperties":false,"required":["storageGB","region","admin"],"properties":{
		"storageGB":{"type":"integer","minimum":5,"maximum":500,"description":"Disk size"},
		"region":{"type":"string","enum":["eu","us"]},
		"backups":{"type":"boolean","default":true},
		"version":{"type":"string"},
		"ports":{"type":"array","items":{"type":"integer"}},
		"admin":{"type":"object","required":["password"],"properties":{"name":{"type":"string"},"password":{"type":"string","minLength":8}}}}}`
	storeUpdate = `{"type":"object","additionalProperties":false,"properties":{
		"storageGB":{"type":"integer","maximum":500},"backups":{"type":"boolean"},"admin":{"type":"object","properties":{"password":{"type":"string"}}}}}`
	storeBind     = `{"type":"object","properties":{"connections":{"type":"integer"}}}`
	storePassword = harness.SecretPrefix + "first"
	storeOrder    = "provision db --class $CLASS --plan small -p storageGB=20,region=eu -p admin.password=" + storePassword
)

// newStore returns an environment whose plans have schemas, prices and a version.
func newStore(t *testing.T, offers ...v1.Offer) *harness.Env {
	t.Helper()
	e := harness.Unregistered(t)
	for i, price := range []string{"12.5", "90"} {
		plan := &e.Broker.Service.Plans[i]
		plan.Schemas, plan.MaintenanceInfo.Version = fb.Schemas(storeCreate, storeUpdate, storeBind), "1.0.0"
		plan.Metadata = json.RawMessage(`{"costs":[{"amount":{"usd":` + price + `},"unit":"MONTHLY"}]}`)
	}
	e.Broker.SetCatalog(e.Broker.Service)
	e.Broker.Object.Spec.Offers = offers
	e.Register(e.Broker)
	return e
}

// wordsOf splits a command line for the test's namespace, in which $CLASS is the test's class and broker.
func wordsOf(e *harness.Env, line string) []string {
	return append(strings.Fields(strings.ReplaceAll(line, "$CLASS", e.Broker.Service.Name)), "-n", e.Namespace)
}

// typed runs a command line with no terminal.
func typed(e *harness.Env, line string, more ...string) harness.Result {
	e.T.Helper()
	result := e.Chandler(append(wordsOf(e, line), more...)...)
	e.T.Logf("$ chandler %s\n%s%s", line, result.Stdout, result.Stderr)
	return result
}

// wantWords checks that output holds each text, whatever the spacing.
func wantWords(t testing.TB, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			t.Errorf("want %q in:\n%s", text, output)
		}
	}
}

func wantSent(e *harness.Env, kind fb.Kind, parameters string) {
	e.T.Helper()
	if got := string(e.WantCalls(kind, 1)[0].Request.Parameters); got != parameters {
		e.T.Errorf("the broker got %s, want %s", got, parameters)
	}
}

func parameterSecrets(e *harness.Env) []corev1.Secret {
	e.T.Helper()
	var list corev1.SecretList
	e.Must(e.Client.List(e.T.Context(), &list, client.InNamespace(e.Namespace), client.HasLabels{"chandler.dev/parameters"}))
	return list.Items
}

func TestAServiceFromOrderToDeletion(t *testing.T) {
	e := newStore(t)
	e.Broker.Next(fb.Provision).Async(fb.Async{Polls: 2, Progress: "copying \x1b[2Jdisks"})
	ordered := typed(e, storeOrder+" -p version=16 -p ports=1,2 -p backups=false -l team=shop --wait")
	wantWords(t, ordered.OK(), "plan small, 12.50 USD/month", "/db is ready")
	wantWords(t, ordered.Stderr, "copying disks")
	wantSent(e, fb.Provision, `{"admin":{"password":"`+storePassword+`"},"backups":false,"ports":[1,2],"region":"eu","storageGB":20,"version":"16"}`)

	typed(e, "bind db --name app --secret-name app-db -p connections=3 --wait").OK()
	wantSent(e, fb.Bind, `{"connections":3}`)
	app := e.Binding("app", "db")
	e.Get(app)
	first := e.Credentials(app)["password"]
	if out := typed(e, "describe binding app").OK(); strings.Contains(out, first) || !strings.Contains(out, "app-db") {
		t.Errorf("want the Secret's name and not its values, got:\n%s", out)
	}
	typed(e, "rotate app --wait").OK()
	second := e.Credentials(app)["password"]
	if second == first {
		t.Error("rotate --wait ended before the Secret had new credentials")
	}
	wantWords(t, e.Chandler(wordsOf(e, "describe binding app --show-secrets")...).OK(), "password: "+second)

	typed(e, "update db --plan large -p storageGB=50 -p admin.password="+harness.SecretPrefix+"second --unset backups --wait").OK()
	wantSent(e, fb.Update, `{"admin":{"password":"`+harness.SecretPrefix+`second"},"storageGB":50}`)
	if secrets := parameterSecrets(e); len(secrets) != 1 || len(secrets[0].OwnerReferences) != 1 {
		t.Errorf("want one Secret of parameters, which the instance owns, among %d", len(secrets))
	}
	typed(e, "update db -p region=us").Fails("region is not among the parameters that can be changed")
	wantWords(t, typed(e, "update db -p storageGB=50").OK(), "is unchanged")

	e.Broker.Service.Plans[1].MaintenanceInfo = fb.MaintenanceInfo{Version: "1.1.0", Description: "Restarts"}
	e.Broker.SetCatalog(e.Broker.Service)
	typed(e, "sync broker $CLASS").OK()
	db := e.Instance("db")
	e.WaitFor(db, "an upgrade on offer", func() bool { return db.Status.Maintenance.Available != "" })
	wantWords(t, typed(e, "get instances -l team=shop").OK(), "db "+db.Spec.Class+" large Ready", "an upgrade to 1.1.0")
	wantWords(t, typed(e, "describe instance db").OK(), "Upgrade: 1.1.0: Restarts", "storageGB: 50", "app app-db", "Provisioned")
	typed(e, "upgrade db --wait").OK()
	if got := e.WantCalls(fb.Update, 2)[1].Request.MaintenanceInfo.Version; got != "1.1.0" {
		t.Errorf("the upgrade asked for version %q", got)
	}

	wantWords(t, typed(e, "deprovision db --unbind --wait").OK(), "/app is deleted", "/db is deleted")
	if n := len(e.Broker.LiveInstances()) + len(e.Broker.LiveBindings()); n > 0 || e.Exists(db) {
		t.Errorf("deprovision --wait ended with %d left at the broker, or with the instance there", n)
	}
}

func TestAScriptForSvcatRunsAsItIs(t *testing.T) {
	e := harness.Unregistered(t)
	e.Create(e.Broker.Login, e.Secret("extra", "json", `{"key":"`+harness.SecretPrefix+`key"}`))
	typed(e, "register $CLASS --scope cluster --basic-secret $CLASS-login --relist-behavior duration --relist-duration 1h --wait --interval 2s --timeout -1",
		"--url", e.Broker.URL(), "--plan-restrictions", "spec.externalName notin (large,huge)").OK()
	typed(e, "provision db --class $CLASS --plan large").Fails("is not offered to this namespace")
	typed(e, "provision db --class $CLASS --plan small -p a=1,b=true --param c=x --param c=y -s extra[json] --wait").OK()
	wantSent(e, fb.Provision, `{"a":"1","b":"true","c":["x","y"],"key":"`+harness.SecretPrefix+`key"}`)
	typed(e, `bind db --params-json {"n":1} --wait`).OK()
	wantSent(e, fb.Bind, `{"n":1}`)
	kept := e.Bind("kept", "db")
	e.Broker.AllowViolations = true // It is abandoned, and so outlasts its instance at the broker.
	e.Chandler("-v", "4", "--logtostderr=true", "touch", "instance", "db", "-n", e.Namespace).OK()
	names := typed(e, "get bindings -o name").OK()
	if again := typed(e, "get -o name "+names).OK(); again != names || strings.Count(names, "\n") != 2 {
		t.Errorf("want the two names that -o name gave, %q, got %q", names, again)
	}
	wantWords(t, typed(e, "get brk $CLASS --scope cluster").OK(), e.Broker.URL()+" Ready")
	wantWords(t, typed(e, "describe broker $CLASS").OK(), "1h0m0s", "The "+e.Broker.Service.Name+" service")
	wantWords(t, typed(e, "describe class $CLASS").OK(), "small free The small plan")
	wantWords(t, typed(e, "describe plan $CLASS/small").OK(), "db Ready")
	var plan v1.ServicePlan
	e.Must(json.Unmarshal([]byte(typed(e, "get plan --class $CLASS large -o JSON").OK()), &plan))
	if plan.Kind != "ServicePlan" || plan.Spec.Name != fb.LargePlan {
		t.Errorf("want the large plan, got %+v", plan)
	}
	if out := typed(e, "get instances -p large -o name").OK(); out != "" {
		t.Errorf("no instance has the large plan, got %q", out)
	}

	typed(e, "unbind db --name=").Fails("--name is empty")
	typed(e, "unbind --abandon --name kept").Fails("--yes")
	e.Run("y\n", harness.Binary(t), wordsOf(e, "unbind --abandon --name kept --wait")...).OK()
	typed(e, "deregister $CLASS").Fails("add --scope cluster")
	wantWords(t, typed(e, "deprovision db").Stderr, "is deleted only after binding "+e.Namespace+"/db")
	typed(e, "unbind db --wait").OK()
	e.WaitGone(e.Instance("db"))
	if calls := e.WantCalls(fb.Unbind, 1); calls[0].BindingID == kept.Status.ExternalID {
		t.Error("the abandoned binding was revoked")
	}
	typed(e, "deregister $CLASS --scope cluster --wait").OK()
	if e.Exists(e.Broker.Object) {
		t.Error("the broker is still there")
	}
}

func TestWaitFailsOnAStallAndFollowsARetry(t *testing.T) {
	e := harness.New(t)
	refusal := e.Broker.Every(fb.Provision).Reply(http.StatusBadRequest, `{"description":"no room in eu"}`)
	typed(e, "provision db --class $CLASS --plan small --wait --timeout -1").Fails("is stalled (BrokerRefused)", "no room in eu")
	wantWords(t, typed(e, "get si/db").OK(), "Stalled", "no room in eu")
	typed(e, "bind db --wait --timeout -1").Fails("/db is stalled (BrokerRefused)", "no room in eu", "chandler retry instance db")
	typed(e, "unbind db --wait").OK()
	refusal.Clear()
	// The old stall is still in the status when the wait begins.
	wantWords(t, typed(e, "retry instance db --wait").OK(), "is ready")

	e.Broker.Next(fb.Deprovision).Async(fb.Async{Held: true, Progress: "wiping"})
	e.Delete(e.Instance("db"))
	e.WaitReason(e.Instance("db"), condition.Deprovisioning, "wiping")
	typed(e, "deprovision db --wait --timeout 1ms").Fails("after 1ms", "The work goes on")
}

func TestADryRunChangesNothing(t *testing.T) {
	e := newStore(t)
	manifest := typed(e, storeOrder+" --dry-run --wait -o yaml").OK()
	if e.Exists(e.Instance("db")) || len(parameterSecrets(e)) > 0 {
		t.Fatal("a dry run created something")
	}
	e.Apply(manifest).OK()
	db := e.Instance("db")
	e.WaitReady(db)
	wantSent(e, fb.Provision, `{"admin":{"password":"`+storePassword+`"},"region":"eu","storageGB":20}`)
	typed(e, storeOrder).Fails("exists already")
	for _, line := range []string{"update db -p admin.password=another-one", "bind db", "deprovision db --wait", "abandon instance db"} {
		wantWords(t, typed(e, line+" --dry-run").OK(), "(dry run)")
	}
	edit := typed(e, "update db -p storageGB=30 --dry-run -o yaml").OK()
	if strings.Contains(edit, "resourceVersion") || strings.Contains(edit, "record") || !strings.Contains(edit, "storageGB: 30") {
		t.Errorf("want a manifest with the change and nothing of the cluster's, got:\n%s", edit)
	}
	e.Get(db)
	if db.Generation != 1 || db.Annotations[v1.AbandonAnnotation] != "" || e.Exists(e.Binding("db", "db")) || len(parameterSecrets(e)) != 1 {
		t.Error("a dry run changed something")
	}
}

func TestTheMarketplaceShowsANamespaceItsTerms(t *testing.T) {
	terms := v1.OfferTerms{MaxInstances: new(int32(1)), DefaultParameters: harness.JSON(`{"region":"eu"}`)}
	e := newStore(t, v1.Offer{Plans: []string{fb.SmallPlan}, DefaultPlan: fb.SmallPlan, OfferTerms: terms})
	wantWords(t, typed(e, "marketplace --search $CLASS").OK(), e.Broker.Service.Name+" small 12.50 USD/month")
	page := typed(e, "marketplace $CLASS").OK()
	wantWords(t, page, "small (default) 12.50 USD/month 1 of 1 left", "storageGB integer (required) Disk size (5 to 500)", "region string eu (one of eu, us)")
	if strings.Contains(page, fb.LargePlan) {
		t.Errorf("a plan that is not on offer shows:\n%s", page)
	}

	e.Kubectl("create", "role", "orderer", "--verb=create,get", "--resource=serviceinstances.chandler.dev,secrets").OK()
	e.Kubectl("create", "rolebinding", "orderer", "--role=orderer", "--user=developer").OK()
	e.Create(e.Secret("admin", "password", storePassword))
	e.Eventually("the role", func() bool {
		return e.Kubectl("auth", "can-i", "create", "serviceinstances.chandler.dev", "--as=developer").Code == 0
	})
	typed(e, "provision db --class $CLASS -p storageGB=5 -s admin.password=admin[password] --wait --as developer").OK()
	wantSent(e, fb.Provision, `{"admin":{"password":"`+storePassword+`"},"region":"eu","storageGB":5}`)
	wantWords(t, typed(e, "marketplace $CLASS -o json").OK(), `"limit": 1, "left": 0`)
	typed(e, "provision more --class $CLASS").Fails("has used its quota of 1")
}

func TestAMistakeGetsOneLineWithTheWayOut(t *testing.T) {
	e := newStore(t)
	for line, want := range map[string][]string{
		"provison db --class x":                    {`did you mean "provision"?`},
		"broker chek":                              {`did you mean "check"?`},
		"provision db --klass x":                   {`did you mean "--class"?`},
		"get instnaces":                            {`did you mean "instances"?`},
		"get bindings --plan small":                {"--plan does not apply to bindings"},
		"provision db --class $CLASS":              {`set --plan to one of "large", "small"`},
		"provision db --class $CLASS --plan smal":  {`did you mean "small"?`},
		"provision DB --class $CLASS --plan small": {`"DB" cannot be a name`},
		"provision db --class $CLASS --plan small -p storageGB=big -p regoin=eu -p admin.password=hush": {
			"storageGB must be a whole number", "region is required", `did you mean "region"?`, "admin.password must have a length of at least 8",
		},
		"provision db --class $CLASS --plan tiny":            {"See: chandler marketplace " + e.Broker.Service.Name + " -n " + e.Namespace},
		"describe plan small --class x$CLASS":                {`did you mean "` + e.Broker.Service.Name},
		"completion bsh":                                     {`did you mean "bash"?`},
		"tree shop":                                          {`tree takes only flags, and not "shop"`},
		"get instances --context chandlr":                    {`did you mean "chandler"?`},
		"get receipts --global-namespace chandler-catalogue": {`did you mean "chandler-catalog"? Check --global-namespace`},
		"bind absent":                                        {`has no instance "absent"`},
		"register x --url example.com":                       {"url must look like https://"},
		"get instances -A --as someone":                      {"you may not list the instances of every namespace"},
	} {
		result := typed(e, line)
		if result.Fails(want...); strings.Count(result.Stderr, "\n") != 1 || result.Stdout != "" || strings.Contains(result.Stderr, "hush") {
			t.Errorf("%s: want one line with no password, got:\n%s%s", line, result.Stdout, result.Stderr)
		}
	}
	e.WantCalls(fb.Provision, 0)

	e.Chandler("help", "provison").Fails(`did you mean "provision"?`)
	meant := `did you mean "` + e.Namespace + `"?`
	e.Chandler("describe", "instance", "db", "-n", e.Namespace+"x").Fails(meant)
	e.Run("", "env", "CHANDLER_GLOBAL_NAMESPACE="+e.Namespace+"x", harness.Binary(t), "get", "receipts").Fails(meant, "--global-namespace")
	// An empty list is no failure, but it says what looks wrong.
	class := `did you mean "` + e.Broker.Service.Name + `"?`
	for want, result := range map[string]harness.Result{
		meant: e.Chandler("get", "instances", "-n", e.Namespace+"x"),
		"no plans of class \"x" + e.Broker.Service.Name + `"; ` + class:    typed(e, "get plans --class x$CLASS"),
		"no classes of broker \"x" + e.Broker.Service.Name + `"; ` + class: typed(e, "marketplace --broker x$CLASS"),
	} {
		wantWords(t, result.OK()+result.Stderr, want)
	}
}

func TestAPasswordStaysOutOfTheSpecWithNoSchema(t *testing.T) {
	e := harness.New(t)
	typed(e, `provision db --class $CLASS --plan small --wait --params-json {"admin":{"apiKey":"`+storePassword+`"},"token":3} -p user=me -p password=`+storePassword).OK()
	wantSent(e, fb.Provision, `{"admin":{"apiKey":"`+storePassword+`"},"password":"`+storePassword+`","token":3,"user":"me"}`)
	db := e.Instance("db")
	if e.Get(db); string(db.Spec.Parameters.Raw) != `{"user":"me"}` {
		t.Errorf("the spec holds %s", db.Spec.Parameters.Raw)
	}
}

func TestTheCommandThatTheMarketplaceSuggestsWorks(t *testing.T) {
	e := harness.Unregistered(t)
	name := e.Broker.Service.Name
	e.Broker.Service.Plans = e.Broker.Service.Plans[:1]
	e.Broker.Service.Plans[0].Name = "sm\x1b]0;title\aall\u202e"
	e.Broker.SetCatalog(e.Broker.Service)
	e.Register(e.Broker)
	rival := e.StartBroker("rival", fb.Options{})
	rival.SetCatalog(fb.NewService(name, "small"))
	e.Register(rival)

	page := typed(e, "marketplace $CLASS --broker $CLASS").OK()
	if strings.ContainsAny(page, "\x1b\a\u202e") {
		t.Errorf("the broker's text steers the terminal: %q", page)
	}
	_, command, _ := strings.Cut(page, "To order: chandler ")
	e.Chandler(strings.Fields(strings.Replace(command, "NAME", "db --wait", 1))...).OK()
	e.WantCalls(fb.Provision, 1)
}

func TestWaitOutlastsTheStallThatAbandonEnds(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	e.Edit(db, func() { db.Finalizers = append(db.Finalizers, "example.com/held") })
	e.Broker.Every(fb.Deprovision).Reply(http.StatusBadRequest, `{"description":"never"}`)
	typed(e, "deprovision db --wait").Fails("is stalled", "chandler abandon instance db")
	// Another's finalizer keeps the stall in sight for as long as a slow controller would.
	typed(e, "abandon instance db --yes --wait --timeout 500ms").Fails("after 500ms")
	e.WaitFor(db, "Chandler to let go", func() bool { return len(db.Finalizers) == 1 })
	e.Edit(db, func() { db.Finalizers = nil })
	e.WaitGone(db)

	again := e.Instance("db")
	again.Spec.Plan = fb.LargePlan
	e.Create(again)
	e.WaitStalled(again, condition.ReceiptExists)
	wantWords(t, typed(e, "adopt db --dry-run").Stderr, `has plan "small"`, `asks for plan "large"`)
	typed(e, "discard db").Fails(db.Status.ExternalID + " in namespace " + e.Namespace)
	s := sitDown(e, "discard "+db.Status.ExternalID)
	s.answer("[y/N]", "n\r")
	wantWords(t, s.end(1), "only record of service "+db.Status.ExternalID, "nothing was changed")
	wantWords(t, typed(e, "get receipts").OK(), db.Status.ExternalID)
}
