package cluster

import (
	"errors"
	"strings"
	"time"
)

func tenRotations(c cluster) {
	shop := c.newTenant("rotations", "small")
	if _, err := shop.try("", "kubectl", "get", "secrets", "--namespace", globalNamespace); err == nil || !strings.Contains(err.Error(), "Forbidden") {
		c.t.Fatalf("the tenant is not kept out of the global namespace: %v", err)
	}
	shop.applyBinding(restartsOrders)
	shop.start(app{replicas: 2})

	var replaced []login
	for range 10 {
		old := shop.rotate()
		shop.waitRollout()
		shop.waitRefused(old)
		replaced = append(replaced, old)
	}

	shop.stopUnharmed()
	if n := shop.count("SELECT count(DISTINCT login) FROM writes"); n != 11 {
		c.t.Errorf("%d logins wrote rows, want 11", n)
	}
	for _, old := range replaced {
		must(c.t, shop.refused(old))
	}
	_, err := c.psql(shop.login().uri, "SELECT 1")
	must(c.t, err)
}

// noRestart shows that the other tests would notice a failed connection.
func noRestart(c cluster) {
	shop := c.newTenant("no-restart", "small")
	shop.bind("--restart=none", "--overlap=1s")
	shop.start(app{})
	shop.waitRefused(shop.rotate())
	if faults := shop.stop(); !strings.Contains(faults, "its last row is missing") {
		c.t.Errorf("a pod kept a revoked login, and the table shows only: %q", faults)
	}
}

func expiry(c cluster) {
	shop := c.newTenant("expiry", "expiring")
	shop.bind()
	first := shop.login()
	shop.start(app{})

	// The default overlap is an hour, so it is the expiry that ends this login.
	shop.waitRefused(first)
	shop.eventually("a row with a later login", func() error {
		if shop.count("SELECT count(*) FROM writes WHERE login <> '"+first.username+"'") == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	shop.stopUnharmed()
	if shop.count("SELECT count(*) FROM writes WHERE login = '"+first.username+"'") == 0 {
		c.t.Error("the application never used the login that expired")
	}
}

func longDrain(c cluster) {
	shop := c.newTenant("drain", "small")
	shop.bind("--restart=all", "--overlap=1s")
	shop.start(app{drain: 20 * time.Second})
	shop.waitRefused(shop.rotate())
	shop.stopUnharmed()
	if n := shop.count("SELECT count(DISTINCT login) FROM writes"); n != 2 {
		c.t.Errorf("%d logins wrote rows, want 2", n)
	}
}
