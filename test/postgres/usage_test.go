package postgres

import (
	"regexp"
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestDescribeShowsUsageAndAnIdleInstanceIsNotWrittenAgain(t *testing.T) {
	r := newAdmin(t)
	e, registration := r.offer("plans: [{name: small, connectionLimit: 20, costs: [{amount: {eur: 9.5}, unit: MONTHLY}]}]")
	e.Edit(registration.Object, func() { registration.Object.Spec.DriftInterval = harness.Duration(time.Second) })
	instance := e.Instance("orders")
	e.Apply(`{apiVersion: chandler.dev/v1, kind: ServiceInstance, metadata: {name: orders}, spec: {class: $NAMESPACE, plan: small}}`).OK()
	e.WaitReady(instance)
	credentials := e.Credentials(e.Bind("orders", "orders"))
	wantOutput := func(pattern string, args ...string) {
		t.Helper()
		if got := e.Chandler(append(args, "--namespace", e.Namespace)...).OK(); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("%s does not match:\n%s", pattern, got)
		}
	}
	wantOutput(`Total: +9\.50 EUR`, "cost")

	// The rows take 27.6 MiB with their page headers, and nothing vacuums them meanwhile.
	r.connect(credentials["uri"]).must("CREATE UNLOGGED TABLE t WITH (autovacuum_enabled = false) AS SELECT repeat('x', 1000) FROM generate_series(1, 25000)")
	r.connect(credentials["uri"])
	r.super(credentials["database"])
	grown := regexp.MustCompile(`^3\d MiB$`)
	e.WaitFor(instance, "the usage", func() bool {
		attributes := instance.Status.Metadata.Attributes
		return grown.MatchString(attributes["size"]) && attributes["connections"] == "2 of 20"
	})
	wantOutput(`connections: +2 of 20\n.*\n *size: +3\d MiB`, "describe", "instance", "orders")

	// Each drift check reads the usage, and that is all that this broker does now.
	e.WaitReady(instance)
	version, super, checks := instance.ResourceVersion, r.super("postgres"), map[string]bool{}
	r.eventually("three more drift checks", func() bool {
		checks[super.value("SELECT max(query_start) FROM pg_stat_activity WHERE state = 'idle' AND usename = '"+r.admin+"'")] = true
		return len(checks) > 4
	})
	if e.Get(instance); instance.ResourceVersion != version {
		t.Errorf("the idle instance was written again, with %v", instance.Status.Metadata.Attributes)
	}
}
