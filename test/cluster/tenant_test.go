package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

const tenantPrefix = "chandler-test-"

// A tenant has the role edit in one namespace, and no other. Its instance, binding, Secret and Deployment are all called orders.
type tenant struct {
	user
	admin     cluster
	namespace string
}

// newTenant makes a namespace whose user has ordered a database.
func (c cluster) newTenant(name, plan string) tenant {
	c.t.Helper()
	namespace := tenantPrefix + name
	c.run("kubectl", "create", "namespace", namespace)
	c.run("kubectl", "create", "rolebinding", "developer", "--namespace", namespace, "--clusterrole=edit", "--user", name)

	config, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: c.kubeconfig}).Load()
	must(c.t, err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	config.AuthInfos[current.AuthInfo].Impersonate = name
	file := filepath.Join(c.t.TempDir(), "kubeconfig")
	must(c.t, clientcmd.WriteToFile(*config, file))

	shop := tenant{user{c.t, file}, c, namespace}
	shop.eventually("the role edit to cover instances", func() error {
		_, err := shop.try("", "kubectl", "auth", "can-i", "create", "serviceinstances.chandler.dev")
		return err
	})
	shop.run("chandler", "provision", "orders", "--class=postgresql", "--plan", plan, "--wait")
	return shop
}

// bind creates the binding with flags of chandler bind.
func (s tenant) bind(flags ...string) {
	s.t.Helper()
	s.run("chandler", append([]string{"bind", "orders", "--wait"}, flags...)...)
}

// applyBinding creates the binding from a manifest, with these fields in its spec.
func (s tenant) applyBinding(fields string) {
	s.t.Helper()
	s.apply("{apiVersion: chandler.dev/v1, kind: ServiceBinding, metadata: {name: orders}, spec: {instanceRef: {name: orders}, " + fields + "}}")
	s.run("kubectl", "wait", "--for=condition=Ready", "--timeout="+timeout.String(), "servicebindings.chandler.dev/orders")
}

// restartsOrders is for [tenant.applyBinding]. With so short an overlap, only the wait for the pods protects them.
const restartsOrders = "restart: [{kind: Deployment, name: orders}], rotation: {overlap: 1s}"

// A login is one set of credentials.
type login struct{ username, database, uri string }

// login reads the Secret.
func (s tenant) login() login {
	s.t.Helper()
	var secret corev1.Secret
	s.admin.get(s.namespace, "orders", &secret)
	return login{string(secret.Data["username"]), string(secret.Data["database"]), string(secret.Data["uri"])}
}

// rotate returns the login that it replaced.
func (s tenant) rotate() login {
	s.t.Helper()
	old := s.login()
	s.run("chandler", "rotate", "orders", "--wait")
	if s.login().username == old.username {
		s.t.Fatal("chandler rotate --wait has ended, and the Secret still has the old login")
	}
	return old
}

// refused returns nil if PostgreSQL turns the login away.
func (s tenant) refused(l login) error {
	_, err := s.admin.psql(l.uri, "SELECT 1")
	switch {
	case err == nil:
		return fmt.Errorf("%s can still log in", l.username)
	case strings.Contains(err.Error(), "password authentication failed"):
		return nil
	}
	return errors.New(strings.ReplaceAll(err.Error(), l.uri, l.username))
}

func (s tenant) waitRefused(l login) {
	s.t.Helper()
	s.eventually("an old login to be refused", func() error { return s.refused(l) })
}

// An app is a Deployment of test/cluster/app that reads the Secret through env.
type app struct {
	replicas int
	// drain is how long a pod goes on writing after SIGTERM.
	drain time.Duration
	// host replaces the Secret's.
	host string
}

// start returns once every pod has written a row.
func (s tenant) start(a app) {
	s.t.Helper()
	_, err := s.admin.psql(s.login().uri, `CREATE TABLE writes
		(pod text, attempt int, last bool, earlier_failure text, login text, at timestamptz, PRIMARY KEY (pod, attempt))`)
	must(s.t, err)
	host := "valueFrom: {secretKeyRef: {name: orders, key: host}}"
	if a.host != "" {
		host = "value: " + a.host
	}
	s.apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: orders}
spec:
  replicas: %d
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {app: orders}}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
      - name: app
        image: %s
        args: [write, -drain=%s]
        env:
        - {name: PGHOST, %s}
        - {name: PGPORT, valueFrom: {secretKeyRef: {name: orders, key: port}}}
        - {name: PGDATABASE, valueFrom: {secretKeyRef: {name: orders, key: database}}}
        - {name: PGUSER, valueFrom: {secretKeyRef: {name: orders, key: username}}}
        - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: orders, key: password}}}
        resources: {requests: {cpu: 20m}}
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
`, cmp.Or(a.replicas, 1), image("app"), a.drain, host))
	s.waitRollout()
}

func (s tenant) waitRollout() {
	s.t.Helper()
	if _, err := s.try("", "kubectl", "rollout", "status", "deployment/orders", "--timeout="+timeout.String()); err != nil {
		s.t.Fatalf("%v\n%s", err, s.run("kubectl", "logs", "--selector=app=orders", "--prefix", "--tail=3", "--ignore-errors"))
	}
}

// count runs a query that returns one number on the tenant's database.
func (s tenant) count(query string) int {
	s.t.Helper()
	n, err := strconv.Atoi(s.admin.query(s.login().database, query))
	must(s.t, err)
	return n
}

// waitWriting waits for a new row with the login that is in the Secret.
func (s tenant) waitWriting() {
	s.t.Helper()
	rows := "SELECT count(*) FROM writes WHERE login = '" + s.login().username + "'"
	before := s.count(rows)
	s.eventually("a new row", func() error {
		if s.count(rows) == before {
			return errors.New("there is none")
		}
		return nil
	})
}

// stop deletes the application, and returns a line for each pod that ever failed to connect or whose rows are not all there.
func (s tenant) stop() (faults string) {
	s.t.Helper()
	s.run("kubectl", "delete", "deployment/orders")
	s.admin.waitNoPods(s.namespace)
	if s.count("SELECT count(*) FROM writes") == 0 {
		return "the table is empty"
	}
	return s.admin.query(s.login().database, `
		SELECT format('%s: %s of its first %s rows are there, and its last row is %s. %s', pod, count(*), max(attempt),
			CASE WHEN bool_or(last) THEN 'there' ELSE 'missing' END, max(earlier_failure))
		FROM writes GROUP BY pod HAVING count(*) < max(attempt) OR NOT bool_or(last) OR max(earlier_failure) <> ''`)
}

// stopUnharmed fails the test unless every connection of the application worked, and every row is there.
func (s tenant) stopUnharmed() {
	s.t.Helper()
	if faults := s.stop(); faults != "" {
		s.t.Errorf("the application was harmed:\n%s", faults)
	}
}

// podStarts lists the application's pods with their restarts.
func (s tenant) podStarts() string {
	s.t.Helper()
	return s.run("kubectl", "get", "pods", "--output=jsonpath={range .items[*]}{.metadata.name}:{.status.containerStatuses[0].restartCount} {end}")
}
