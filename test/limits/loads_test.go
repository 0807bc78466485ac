package limits

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/broker"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const megabyte = 1_000_000

func text(size int) string { return strings.Repeat("x", size) }

// list repeats an item to about that size.
func list(item string, size int) string {
	return "[" + strings.Repeat(item+",", size/(len(item)+1)) + item + "]"
}

func createMany(e *harness.Env, n int, prefix string, build func(name string) client.Object) []client.Object {
	objects := make([]client.Object, n)
	for i := range objects {
		objects[i] = build(fmt.Sprint(prefix, i))
		e.Create(objects[i])
	}
	return objects
}

func wantStalled(e *harness.Env, objects []client.Object, reason condition.Reason, texts ...string) {
	e.T.Helper()
	for _, obj := range objects {
		e.WaitStalled(obj, reason, texts...)
	}
}

// readers creates instances that read a Secret's key, each time at one of the paths.
func readers(e *harness.Env, n int, secret, content string, paths ...string) []client.Object {
	e.Create(e.Secret(secret, "key", content))
	return createMany(e, n, secret, func(name string) client.Object {
		db := e.Instance(name)
		for _, path := range paths {
			db.Spec.ParametersFrom = append(db.Spec.ParametersFrom, v1.ParameterSource{SecretKeyRef: harness.Key(secret, "key"), Path: path})
		}
		return db
	})
}

func oversizedSource(e *harness.Env) func() {
	instances := readers(e, 8, "huge", "a: "+list("0", megabyte), "")
	return func() {
		wantStalled(e, instances, condition.InvalidParameters, `Secret "huge"`, "the limit is 512 KiB")
		e.Remove(instances[0])
	}
}

func denseSource(e *harness.Env) func() {
	instances := readers(e, 32, "dense", "a: "+list("0", 240_000), "")
	return func() {
		e.WaitReady(instances...)
		if sent := e.WantCalls(fb.Provision, 32)[0].Body; len(sent) < 240_000 {
			e.T.Errorf("the broker got only %d bytes", len(sent))
		}
	}
}

func multiplyingSources(e *harness.Env) func() {
	var paths []string
	for i := range 32 {
		paths = append(paths, fmt.Sprint("/p", i))
	}
	bombs := readers(e, 2, "bomb", "a: &a "+list("{}", 3000)+"\nb: &b "+list("*a", 3000)+"\nc: "+list("*b", 3000), "")
	many := readers(e, 2, "many", text(400_000), paths...)
	maps := readers(e, 2, "maps", `{"a":`+list(`{"":0}`, 500_000)+"}", "")
	keys := readers(e, 2, "keys", "{"+strings.Repeat("a,", 130_000)+"}", "")
	return func() {
		wantStalled(e, bombs, condition.InvalidParameters, "alias", "256 KiB")
		wantStalled(e, many, condition.InvalidParameters, "the limit is 512 KiB")
		wantStalled(e, maps, condition.InvalidParameters, "the limit is 256 KiB")
		wantStalled(e, keys, condition.InvalidParameters, "256 KiB")
	}
}

func largeObjects(e *harness.Env) func() {
	notes := map[string]string{"notes": text(200_000)}
	instances := createMany(e, 4, "spec", func(name string) client.Object {
		db := e.Instance(name)
		db.Annotations, db.Spec.Parameters = notes, harness.JSON(`{"a":"`+text(megabyte)+`"}`)
		return db
	})
	bindings := createMany(e, 2, "spec", func(name string) client.Object {
		app := e.Binding(name, "absent")
		app.Annotations, app.Spec.Secret.Annotations = notes, map[string]string{"notes": text(megabyte)}
		return app
	})
	// A running service outlasts an edit that is past the limits, and can still be bound and deleted.
	db := e.Provision("db")
	e.Edit(db, func() {
		db.Annotations["notes"], db.Spec.Parameters = notes["notes"], harness.JSON(`{"a":"`+text(megabyte)+`"}`)
	})
	return func() {
		wantStalled(e, append(instances, db), condition.InvalidParameters, "spec.parameters", "the limit is 512 KiB")
		for _, app := range bindings {
			e.WaitReconciling(app, condition.WaitingForInstance)
		}
		e.Remove(e.Bind("app", "db"), db)
		e.WantCalls(fb.Deprovision, 1)
	}
}

func largeRecords(e *harness.Env) func() {
	instances := createMany(e, 6, "record", func(name string) client.Object {
		db := e.Instance(name)
		db.Annotations = map[string]string{v1.RecordAnnotation: `{"v":1,"resources":` + list("{}", 250_000) + "}"}
		return db
	})
	return func() { wantStalled(e, instances, condition.RecordUnreadable, "larger than") }
}

func multiplyingTemplates(e *harness.Env) func() {
	e.Provision("db")
	bind := func(template v1.SecretTemplate) func(string) client.Object {
		return func(name string) client.Object {
			app := e.Binding(name, "db")
			app.Spec.Secret.Template = map[string]v1.SecretTemplate{"key": template}
			return app
		}
	}
	long := createMany(e, 3, "long", bind(`{{range 1000}}{{printf "%999s" ""}}{{end}}`))
	decoding := createMany(e, 3, "decoding", bind(`{{$t := printf "[%s0]" (replace " " (replace " " "{\"\":0}," (printf "%999s" "")) (printf "%140s" ""))}}`+
		`{{$a := fromJson $t}}{{$b := fromJson $t}}{{$c := fromJson $t}}`))
	return func() {
		e.WaitReady(long...)
		wantStalled(e, decoding, condition.RenderFailed, "limit")

		// A Secret that is too large for the cache is still repaired and removed.
		app := long[0].(*v1.ServiceBinding)
		secret := e.Secret(app.Name)
		e.Edit(secret, func() { secret.Data["key"][0] = 'x' })
		e.WaitFor(secret, "its repair", func() bool { return string(secret.Data["key"]) == strings.Repeat(" ", 999_000) })
		if e.Remove(app); e.Exists(secret) {
			e.T.Error("the Secret outlasts its binding")
		}
	}
}

func labelledObjects(e *harness.Env) func() {
	labels := map[string]string{ownership.Label: "app"}
	createMany(e, 200, "copy", func(name string) client.Object {
		secret := e.Secret(name, "key", text(megabyte))
		secret.Labels, secret.Type = labels, replysecret.Type
		return secret
	})
	createMany(e, 4, "copy", func(name string) client.Object {
		service := &corev1.Service{ObjectMeta: e.Meta(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		service.Labels, service.Annotations = labels, map[string]string{"notes": text(250_000)}
		return service
	})
	e.Provision("db")
	app := e.Binding("app", "db")
	app.Spec.Expose = &v1.Expose{Service: &v1.ExposedService{Name: "orders"}}
	e.Create(app)
	return func() {
		e.WaitReady(app)
		// Its own Service is still looked after once it is too large for the cache.
		service := &corev1.Service{ObjectMeta: e.Meta("orders")}
		e.Edit(service, func() { service.Annotations["notes"], service.Spec.Ports[0].Port = text(250_000), 1 })
		e.WaitFor(service, "its repair", func() bool { return service.Spec.Ports[0].Port != 1 && service.Annotations["notes"] != "" })
		if e.Remove(app); e.Exists(service) {
			e.T.Error("the Service outlasts its binding")
		}
	}
}

func forgedReplies(e *harness.Env) func() {
	e.Provision("db")
	bindings := createMany(e, 3, "app", func(name string) client.Object {
		secret := e.Secret(replysecret.Name(name), "replies.json", `{"v":1,"replies":`+list("{}", megabyte)+"}")
		secret.Labels, secret.Type = map[string]string{ownership.Label: name}, replysecret.Type
		e.Create(secret)
		return e.Binding(name, "db")
	})
	return func() { e.WaitReady(bindings...) }
}

func catalogOf(plans int, fields string) string {
	var all []string
	for i := range plans {
		all = append(all, fmt.Sprintf(`{"id":"p%d","name":"p%[1]d",%s}`, i, fields))
	}
	return `{"services":[{"id":"s","name":"s","plans":[` + strings.Join(all, ",") + "]}]}"
}

func privateCatalogs(e *harness.Env) func() {
	costs := func(size int) string {
		return `"metadata":{"costs":` + list(`{"amount":{"usd":1},"unit":"MONTHLY"}`, size) + "}"
	}
	serve := func(name, catalog string) func(string) client.Object {
		server := e.StartBroker(name, fb.Options{})
		server.SetNoAuth()
		server.Every(fb.Catalog).Reply(http.StatusOK, catalog)
		return func(name string) client.Object {
			return &v1.ServiceBroker{ObjectMeta: e.Meta(name), Spec: v1.ServiceBrokerSpec{URL: server.URL()}}
		}
	}
	wide := serve("wide", catalogOf(8, `"metadata":{"a":"`+text(110_000)+`"}`))
	huge := createMany(e, 2, "huge", serve("huge", catalogOf(1, costs(30*megabyte))))
	first := createMany(e, 2, "first", wide)
	e.WaitReady(first...)
	late := createMany(e, 2, "late", wide)
	bundles := createMany(e, 1, "bundle", func(name string) client.Object {
		return &v1.ServiceBroker{ObjectMeta: e.Meta(name), Spec: v1.ServiceBrokerSpec{
			URL: strings.Replace(e.Broker.URL(), "http:", "https:", 1), TLS: &v1.BrokerTLS{CABundle: text(500_000)},
		}}
	})
	return func() {
		for _, b := range huge {
			e.WaitReason(b, condition.BrokerError, "larger than the limit of 1 MiB")
		}
		wantStalled(e, late, broker.ReasonCatalogTooLarge, "the limit is 2048 KiB")
		wantStalled(e, bundles, connection.ReasonInvalidSpec, "limit of 32 KiB")
		e.Remove(huge[0], late[0], bundles[0])
	}
}

// privateBroker makes a new broker in the tenant's namespace the one that its instances ask for.
func privateBroker(e *harness.Env, change func(*fb.Service)) {
	b := e.StartBroker("private", fb.Options{})
	b.Object.Namespace, b.Login.Namespace, e.Broker = e.Namespace, e.Namespace, b
	change(&b.Service)
	b.SetCatalog(b.Service)
	e.Register(b)
}

func privateSchemas(e *harness.Env) func() {
	var patterns []string
	for i := range 200 {
		patterns = append(patterns, fmt.Sprintf(`{"pattern":"^\\pL{%d}$"}`, 700+i))
	}
	privateBroker(e, func(s *fb.Service) {
		s.Plans[0].Schemas = fb.Schemas(`{"properties":{"a":{"items":{"required":["b","c","d"]}}}}`, "", "")
		s.Plans[1].Schemas = fb.Schemas(`{"allOf":[`+strings.Join(patterns, ",")+`]}`, "", "")
	})
	faulty := readers(e, 2, "faulty", `{"a":`+list("{}", 240_000)+"}", "")
	unchecked := e.Instance("unchecked")
	unchecked.Spec.Plan = fb.LargePlan
	e.Create(unchecked)
	return func() {
		wantStalled(e, faulty, condition.InvalidParameters, "more than 1000 places")
		e.WaitReady(unchecked)
		if warnings := fmt.Sprint(e.Broker.Object.Status.Catalog.Warnings); !strings.Contains(warnings, "its patterns would take more than") {
			e.T.Errorf("the broker's warnings do not name the patterns: %s", warnings)
		}
	}
}

func privateReplies(e *harness.Env) func() {
	privateBroker(e, func(*fb.Service) {})
	e.Provision("db")
	giveCredentials := func(size int) {
		e.Broker.OnBind(func(b *fb.Binding) { b.Credentials = json.RawMessage(`{"a":` + list("{}", size) + "}") })
	}
	giveCredentials(120_000)
	large := createMany(e, 3, "large", func(name string) client.Object { return e.Binding(name, "db") })
	return func() {
		e.WaitReady(large...)
		giveCredentials(megabyte)
		app := e.Binding("huge", "db")
		e.Create(app)
		e.WaitFor(app, "the limit in its status", func() bool {
			return strings.Contains(fmt.Sprint(app.Status.Conditions), "larger than the limit of 128 KiB")
		})
		e.Remove(app)
	}
}

// hangingBroker has more objects wait for their namespace's slot than there are active workers.
func hangingBroker(e *harness.Env) func() {
	hang := e.Broker.Every(fb.Provision).Hang()
	instances := readers(e, 34, "waiting", text(40_000), "/script")
	e.WaitReached(hang)
	return func() {
		e.WantCalls(fb.Provision, 1)
		// The namespace's own small objects do not wait either.
		e.Broker = e.StartBroker("other", fb.Options{})
		e.Register(e.Broker)
		e.Provision("small")
		hang.Release()
		e.WaitReady(instances...)
	}
}
