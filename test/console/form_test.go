package console

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// stock registers the test's broker with a catalog whose plan "standard" has each kind of parameter.
func stock(e *harness.Env) {
	e.T.Helper()
	catalog, err := os.ReadFile("testdata/catalog.json")
	e.Must(err)
	e.Broker.SetRawCatalog(catalog)
	register(e)
}

func wantJSON(t *testing.T, what string, got []byte, want string) {
	t.Helper()
	var a, b map[string]any
	if json.Unmarshal(got, &a) != nil || json.Unmarshal([]byte(want), &b) != nil || !cmp.Equal(a, b) {
		t.Errorf("%s: got %s, want %s", what, got, want)
	}
}

func TestTheFormTakesEachKindOfParameterAndKeepsPasswordsInASecret(t *testing.T) {
	const password, key = harness.SecretPrefix + "hunter2", harness.SecretPrefix + `key\nof two lines`
	e := harness.Unregistered(t)
	stock(e)
	grant(e, "alice", "edit")
	b := start(e, "--as", "alice").browse()
	b.open(formOf(e, "standard"))
	b.until(`document.querySelector(%s).value === "20"`, parameter("/storageGB"))
	b.until(`document.querySelector(%s).type === "password"`, parameter("/admin/password"))

	b.click("summary", "More parameters")
	b.fill("#json", "[1")
	b.click("#submit", "")
	b.see("#json-notes .error", "parameters")
	b.fill("#json", "")
	b.click("#submit", "")
	b.see(faultOf("/admin/password"), "Password is required")

	b.fill("#name", "Orders")
	b.fill(parameter("/storageGB"), "lots")
	b.fill(parameter("/admin/user"), "R00t")
	b.fill(parameter("/admin/password"), "short")
	b.fill(parameter("/allowedNetworks"), "everyone")
	b.fill(parameter("/settings"), "{")
	b.click("#submit", "")
	b.see("#name-notes .error", "cannot be a name")
	for pointer, fault := range map[string]string{
		"/region": "is required", "/storageGB": "a whole number", "/admin/user": "^[a-z]+$", "/admin/password": "12",
		"/allowedNetworks": "match", "/settings": "a JSON object",
	} {
		b.see(faultOf(pointer), fault)
	}
	b.until(`document.activeElement.id === "name"`)

	b.fill("#name", "orders")
	b.choose(parameter("/region"), "eu-west")
	b.choose(parameter("/public"), "true")
	b.fill(parameter("/storageGB"), "50")
	b.fill(parameter("/admin/user"), "root")
	b.fill(parameter("/admin/password"), password)
	b.fill(parameter("/admin/privateKey"), strings.ReplaceAll(key, `\n`, "\n"))
	b.click(".choices label", "pgvector")
	b.fill(parameter("/allowedNetworks"), "10.0.0.0/8")
	for _, network := range []string{"taken/back", "fd00::/8"} {
		b.click("[data-add]", "")
		b.fill(".row:last-child input", network)
	}
	b.click(".row:nth-child(2) [data-remove]", "")
	b.fill(parameter("/settings"), `{"timezone": "UTC"}`)
	b.click("summary", "More parameters")
	b.fill("#json", "unlisted: 7\nvault: {token: "+password+"}")
	b.click(".check", "Protect from deletion")
	const plain = `"region":"eu-west","public":true,"storageGB":50,"extensions":["pgvector"],"allowedNetworks":["10.0.0.0/8","fd00::/8"],` +
		`"settings":{"timezone":"UTC"},"unlisted":7,`

	b.click("#copy-yaml", "")
	b.see("#toast", "Copied")
	manifest, db := b.eval(`document.querySelector("#yaml").textContent`), &v1.ServiceInstance{}
	e.Must(yaml.UnmarshalStrict([]byte(manifest), db))
	wantJSON(t, "the manifest's parameters", db.Spec.Parameters.Raw, `{`+plain+`"admin":{"user":"root"}}`)
	if e.Apply(manifest, "--dry-run=server").OK(); strings.Contains(manifest, harness.SecretPrefix) || e.Exists(db) {
		t.Errorf("copying created the instance, or copied a secret:\n%s", manifest)
	}

	b.click("#submit", "")
	b.see("#state", "Ready")
	e.WaitReady(db) // This also looks for secrets in it.
	wantJSON(t, "the spec", db.Spec.Parameters.Raw, `{`+plain+`"admin":{"user":"root"}}`)
	secret := &corev1.Secret{ObjectMeta: e.Meta(db.Spec.ParametersFrom[0].SecretKeyRef.Name)}
	e.Get(secret)
	wantJSON(t, "the Secret", secret.Data["parameters.json"], `{"admin":{"password":"`+password+`","privateKey":"`+key+`"},"vault":{"token":"`+password+`"}}`)
	sent := `{` + plain + `"admin":{"user":"root","password":"` + password + `","privateKey":"` + key + `"},"vault":{"token":"` + password + `"}}`
	if wantJSON(t, "the order", e.Broker.LiveInstances()[0].Parameters, sent); !db.Spec.DeletionProtection {
		t.Error("the instance is not protected")
	}

	b.click("#change", "")
	b.see(".options [aria-current]", "Standard")
	if strings.Contains(b.eval("document.documentElement.outerHTML"), harness.SecretPrefix) {
		t.Error("the form shows a kept secret")
	}
	b.click("#submit", "")
	b.see("#toast", "nothing to change")
	b.click("#change", "")
	b.fill(parameter("/storageGB"), "60")
	b.click("#submit", "")
	b.see("pre", "60")
	e.WaitReady(db)
	wantJSON(t, "the update", e.Broker.LiveInstances()[0].Parameters, strings.Replace(sent, ":50", ":60", 1))
}

func TestAChangeLeavesAloneWhatWasNotEdited(t *testing.T) {
	e := harness.Unregistered(t)
	service := e.Broker.Service
	service.Plans[0].Schemas = fb.Schemas(`{"properties":{"size":{"type":"integer"},"gone":{"type":"string"},"empty":{"type":"string"},
		"lines":{"type":"string"},"list":{"type":"array","items":{"type":"string"}},"big":{"type":"integer"},"maybe":{"type":["string","null"]},
		"choices":{"type":"array","items":{"enum":["a","b"]}},"any":{},"a/b~":{"type":"string"}}}`, "", "")
	e.Broker.SetCatalog(service)
	register(e)
	const kept = `"empty":"","lines":"\na\r\nb\r","list":["x\ny",""],"big":9007199254740993,"maybe":null,"choices":["b","a"],"any":5,"a/b~":" c ","other":{"k":[]}`
	db := e.Instance("db")
	db.Spec.Parameters = harness.JSON(`{"size":1,"gone":"soon",` + kept + `}`)
	e.Create(db)
	e.WaitReady(db)
	b := start(e).browse()

	b.open("/instances/db/change")
	b.fill(parameter("/size"), "2")
	b.fill(parameter("/gone"), "")
	b.click("#submit", "")
	b.see("#toast", "Change requested")
	e.Get(db)
	if wantJSON(t, "the spec", db.Spec.Parameters.Raw, `{"size":2,`+kept+`}`); !strings.Contains(string(db.Spec.Parameters.Raw), "9007199254740993") {
		t.Errorf("a large number was rounded: %s", db.Spec.Parameters.Raw)
	}

	b.click("#change", "")
	b.fill(parameter("/size"), "3")
	e.Edit(db, func() { db.Spec.Plan = fb.LargePlan })
	b.click("#submit", "")
	b.see("[role=alert]", "nothing was done")
}

func TestWhatCannotBeOrderedOrBoundSaysWhy(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Object.Spec.Offers = []v1.Offer{{Classes: []string{"dns"}, OfferTerms: v1.OfferTerms{MaxInstances: new(int32(1))}}}
	stock(e)
	user := start(e).enter()
	zone := formOf(e, "zone")
	user.get(filepath.Dir(zone)).want(http.StatusOK, "1 of 1 left")
	user.get(zone).submit("name", "").want(http.StatusOK, "Name is required")
	user.get(zone).submit("name", "www").want(http.StatusOK, "Order placed")
	e.WaitReady(&v1.ServiceInstance{ObjectMeta: e.Meta("www")})

	user.get(filepath.Dir(zone)).want(http.StatusOK, "0 of 1 left", "Quota used up")
	user.get(zone).submit("name", "api").want(http.StatusOK, "has used its quota")
	user.get(formOf(e, "dev")).submit("name", "www").want(http.StatusOK, "The name www is taken")
	user.get("/instances/www/bind").want(http.StatusConflict, "gives no credentials")
	user.get("/instances/wwww").want(http.StatusNotFound, `did you mean "www"`)
	user.get(zone+"x").want(http.StatusNotFound, "not on offer")
	user.send(user.base+"/ns/nowhere/instances", nil, "Console-Script", "1").want(http.StatusOK, "does not exist")
	user.send(user.base+"/ns/No%2Fname/instances", nil).want(http.StatusNotFound, "cannot be a namespace")
}

// Each plan's form must have a labelled control for each parameter, and give back what is entered in it.
// The test runs alone, since each page reads the plans of every broker.
func TestEveryCorpusPlanHasAUsableForm(t *testing.T) {
	corpus := os.Getenv("CHANDLER_CORPUS")
	if corpus == "" {
		t.Skip("CHANDLER_CORPUS is not set")
	}
	files, err := filepath.Glob(filepath.Join(corpus, "catalogs", "*.json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no catalogs in %s: %v", corpus, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			e := harness.Shared(t).Unregistered(t)
			catalog, err := os.ReadFile(file)
			e.Must(err)
			e.Broker.SetRawCatalog(catalog)
			register(e)
			user, classes, plans := start(e).enter(), e.Classes(e.Broker.Object), e.Plans(e.Broker.Object)
			for _, class := range classes {
				user.get("/marketplace/"+class.Namespace+"/"+class.Name).want(http.StatusOK, class.Spec.Name)
			}
			schemas := schemasIn(e, catalog)
			tried := map[string]bool{} // A class's plans with no schema have the same form.
			for _, plan := range plans {
				form := user.get(orderPath(&plan, classes)).want(http.StatusOK, "Place order", "as JSON or YAML")
				if schema := schemas[plan.Spec.Class.ID+" "+plan.Spec.ID]; len(schema.Properties) > 0 || !tried[plan.Spec.Class.ID] {
					checkForm(t, form, schema)
				}
				tried[plan.Spec.Class.ID] = true
			}
			if t.Logf("%d plans", len(plans)); len(plans) == 0 {
				t.Error("there are no plans")
			}
			e.Remove(e.Broker.Object)
		})
	}
}

type flatSchema struct {
	Properties map[string]struct{ Type, Pattern string }
}

// schemasIn reads the broker's own schemas, by the ids of class and plan, so that one which the import drops is missed.
func schemasIn(e *harness.Env, catalog []byte) map[string]flatSchema {
	var parsed struct {
		Services []struct {
			ID    string
			Plans []struct {
				ID      string
				Schemas struct {
					Instance struct {
						Create struct{ Parameters flatSchema }
					} `json:"service_instance"`
				}
			}
		}
	}
	e.Must(json.Unmarshal(catalog, &parsed))
	schemas := map[string]flatSchema{}
	for _, service := range parsed.Services {
		for _, plan := range service.Plans {
			schemas[service.ID+" "+plan.ID] = plan.Schemas.Instance.Create.Parameters
		}
	}
	return schemas
}

func checkForm(t *testing.T, form *page, schema flatSchema) {
	t.Helper()
	labelled, controls := map[string]bool{}, map[string]bool{}
	for _, label := range form.all("label") {
		id, _ := attribute(label, "for")
		labelled[id] = strings.TrimSpace(textOf(label)) != ""
	}
	for _, control := range form.all("input", "select", "textarea") {
		id, _ := attribute(control, "id")
		name, _ := attribute(control, "name")
		controls[name] = id != "" && labelled[id]
	}
	entries, want := []string{"name", "trial", "do", "yaml"}, []string{"kind: ServiceInstance"}
	for name, property := range schema.Properties {
		if !controls["p/"+name] {
			t.Errorf("%s has no labelled control for %s", form.url, name)
		}
		value := map[string]string{"string": "text", "integer": "2", "boolean": "true", "object": "{}"}[property.Type]
		if _, last, choices := strings.Cut(property.Pattern, "|"); choices {
			value = strings.Trim(last, ")$")
		}
		if entries = append(entries, "p/"+name, value); name == "password" {
			want = append(want, "secretKeyRef")
		} else {
			want = append(want, name+": "+value)
		}
	}
	form.submit(entries...).want(http.StatusOK, want...)
}
