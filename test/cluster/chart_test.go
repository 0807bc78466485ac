package cluster

import (
	"bytes"
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func (c cluster) revision() int {
	c.t.Helper()
	var release struct{ Revision int }
	must(c.t, json.Unmarshal([]byte(c.run("helm", "get", "metadata", "chandler", "--namespace", systemNamespace, "--output=json")), &release))
	return release.Revision
}

func newPlans(c cluster) {
	wantOffered := func(want bool) {
		c.t.Helper()
		if out := c.run("chandler", "marketplace", "--namespace=default"); strings.Contains(out, "huge") != want {
			c.t.Fatalf("helm --wait has ended, and the marketplace still shows:\n%s", out)
		}
	}
	before := c.revision()
	c.upgrade(`--set-json=postgres.config.plans=[{"name":"small","connectionLimit":20},{"name":"huge","connectionLimit":90}]`)
	wantOffered(true)
	c.newTenant("new-plan", "huge")

	c.helm("rollback", "chandler", strconv.Itoa(before))
	wantOffered(false)
}

func typoInConfig(c cluster) {
	before := c.revision()
	err := c.tryUpgrade(`--set-json=postgres.config.plans=[{"name":"small","conectionLimit":20}]`)
	if err == nil || !strings.Contains(err.Error(), "conectionLimit") || c.revision() != before {
		c.t.Errorf("want Helm to name the typo and change nothing, got revision %d after %d, and: %v", c.revision(), before, err)
	}
}

func renewedCertificate(c cluster) {
	shop := c.newTenant("renewal", "small")
	shop.applyBinding("rotation: {overlap: 1s}")
	c.waitOldPodsGone()
	failedCalls := func() map[string]int {
		calls := c.brokerCalls("outcome")
		delete(calls, "ok")
		return calls
	}
	failedBefore := failedCalls()
	var old, renewed corev1.Secret
	c.get(systemNamespace, "chandler-postgres", &old)

	c.run("kubectl", "delete", "secret", "chandler-postgres", "--namespace", systemNamespace)
	upgraded := make(chan error, 1)
	go func() { upgraded <- c.tryUpgrade() }()
	// The rotations keep calls going while pods with both certificates serve.
	for len(upgraded) == 0 {
		shop.waitRefused(shop.rotate())
	}
	must(c.t, <-upgraded)
	c.waitOldPodsGone()
	shop.rotate()

	c.get(systemNamespace, "chandler-postgres", &renewed)
	if bytes.Equal(old.Data["tls.crt"], renewed.Data["tls.crt"]) {
		c.t.Error("the certificate is the same")
	}
	if failed := failedCalls(); !maps.Equal(failed, failedBefore) {
		c.t.Errorf("the failed calls went from %v to %v", failedBefore, failed)
	}
}
