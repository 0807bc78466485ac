package cluster

import (
	"maps"
	"testing"
)

func TestAnUpgradeFromTheReleaseChangesNoServiceAndHarmsNoApplication(t *testing.T) {
	c := emptyCluster(t)
	c.startPostgres()
	c.install(*releasedChart, "released")
	shop := c.newTenant("upgrade", "small")
	shop.applyBinding(restartsOrders)
	shop.start(app{replicas: 2})
	server := func() string {
		return c.query("postgres", `SELECT oid, datname, datconnlimit::text FROM pg_database
			UNION SELECT oid, rolname, md5(rolpassword) FROM pg_authid ORDER BY 2`)
	}
	serverBefore, loginBefore, starts := server(), shop.login(), shop.podStarts()

	c.upgrade(useImage("chandler"))
	c.waitOldPodsGone()
	for _, pod := range c.pods(systemNamespace) {
		if got := pod.Spec.Containers[0].Image; got != image("chandler") {
			t.Fatalf("%s runs %s after the upgrade", pod.Name, got)
		}
	}
	// Once the new controller has acted on this edit, it has read what the release stored.
	shop.run("kubectl", "patch", "servicebindings.chandler.dev/orders", "--type=merge", `--patch={"spec":{"secret":{"labels":{"seen":"yes"}}}}`)
	shop.run("kubectl", "wait", "--for=jsonpath={.metadata.labels.seen}=yes", "--timeout="+timeout.String(), "secret/orders")
	shop.waitWriting()
	if after := server(); after != serverBefore {
		t.Errorf("the server's databases and roles changed from\n%s\nto\n%s", serverBefore, after)
	}
	if shop.login() != loginBefore || shop.podStarts() != starts {
		t.Error("the upgrade changed the Secret or restarted the application")
	}

	// A rotation shows that the binding still works, and that the calls are being counted.
	shop.waitRefused(shop.rotate())
	shop.stopUnharmed()
	calls := c.brokerCalls("operation")
	for _, readOnly := range []string{"catalog", "fetch_instance", "fetch_binding"} {
		delete(calls, readOnly)
	}
	if want := map[string]int{"bind": 1, "unbind": 1}; !maps.Equal(calls, want) {
		t.Errorf("the new controller made the calls %v, want only the rotation's: %v", calls, want)
	}
}
