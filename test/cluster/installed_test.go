package cluster

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// The steps share one installation, because each install takes a while. Any of them can run alone.
func TestAnInstallation(t *testing.T) {
	c := emptyCluster(t)
	c.startPostgres()
	c.install(chart, "chandler")

	c.step("is healthy under the restricted pod security profile", isHealthy)
	c.step("makes this suite refuse the cluster", refusesTheCluster)
	c.step("serves tenants", func(c cluster) {
		for name, run := range map[string]func(cluster){
			"ten rotations lose no connection and no row":    tenRotations,
			"a pod that nothing restarts is seen to fail":    noRestart,
			"a plain bind survives the end of its login":     expiry,
			"a pod that drains past the overlap is unharmed": longDrain,
			"a pod reaches a named host through expose":      exposeName,
		} {
			c.step(name, func(c cluster) {
				c.t.Parallel()
				run(c)
			})
		}
	})
	c.step("goes on when its leader is killed", killedLeader)
	c.step("exposes an IP address", exposeAddress)
	c.step("offers new plans after an upgrade, and the old ones after a rollback", newPlans)
	c.step("refuses a typo in the broker's configuration", typoInConfig)
	c.step("renews the broker's certificate with no failed call", renewedCertificate)
	c.step("keeps every service through an uninstall", uninstall)
}

func isHealthy(c cluster) {
	pods := c.pods(systemNamespace)
	if len(pods) != 4 {
		c.t.Errorf("there are %d pods, want two controllers and two brokers", len(pods))
	}
	for _, pod := range pods {
		if status := pod.Status.ContainerStatuses; len(status) != 1 || !status[0].Ready || status[0].RestartCount > 0 {
			c.t.Errorf("%s did not become ready at its first start: %+v", pod.Name, status)
		}
	}
	c.run("chandler", "doctor")
}

func refusesTheCluster(c cluster) {
	self, err := os.Executable()
	must(c.t, err)
	_, err = c.try("", self, "-test.run=^TestAnInstallation$/^$", "-cluster.kubeconfig", c.kubeconfig)
	if err == nil || !strings.Contains(err.Error(), "need a cluster without Chandler") {
		c.t.Errorf("a second run was not refused: %v", err)
	}
	c.get(globalNamespace, "chandler-postgres", &corev1.Secret{})
}

func killedLeader(c cluster) {
	shop := c.newTenant("failover", "small")
	shop.applyBinding(restartsOrders)
	shop.start(app{})
	leader, holder, old := c.leader(), c.leaseHolder(), shop.login()

	// Deleting the pod would send SIGTERM, on which the controller hands its lease over.
	_, container, _ := strings.Cut(leader.Status.ContainerStatuses[0].ContainerID, "://")
	c.apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: killer, namespace: databases}
spec:
  nodeName: %s
  hostPID: true
  restartPolicy: Never
  securityContext: {runAsUser: 65532}
  containers: [{name: killer, image: %q, args: [kill, %q]}]
`, leader.Spec.NodeName, image("app"), container))
	c.eventually("the leader to die of SIGKILL", func() error {
		c.get(systemNamespace, leader.Name, &leader)
		status := leader.Status.ContainerStatuses[0]
		if !slices.ContainsFunc([]corev1.ContainerState{status.State, status.LastTerminationState}, func(state corev1.ContainerState) bool {
			return state.Terminated != nil && state.Terminated.ExitCode == 137
		}) {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})

	shop.rotate()
	if c.leaseHolder() == holder {
		c.t.Errorf("the rotation was done, but the killed controller %s still holds the lease", holder)
	}
	shop.waitRefused(old)
	shop.waitWriting()
	// A database's logins are named after it.
	if n := shop.count("SELECT count(*) FROM pg_roles WHERE rolcanlogin AND starts_with(rolname, current_database())"); n != 1 {
		c.t.Errorf("the database has %d logins, want 1", n)
	}
	shop.stopUnharmed()
}

func uninstall(c cluster) {
	shop := c.newTenant("uninstall", "small")
	shop.applyBinding(restartsOrders)
	shop.start(app{})
	before, starts := shop.login(), shop.podStarts()

	c.helm("uninstall", "chandler")
	c.waitNoPods(systemNamespace)
	if holder := c.leaseHolder(); holder != "" {
		c.t.Errorf("%s still holds the lease, for which a new controller would have to wait", holder)
	}
	c.run("kubectl", "get", "--namespace", shop.namespace, "serviceinstances.chandler.dev/orders", "servicebindings.chandler.dev/orders")
	shop.waitWriting()

	c.install(chart, "chandler")
	if shop.login() != before || shop.podStarts() != starts {
		c.t.Error("uninstalling and installing changed the Secret or restarted the application")
	}
	shop.waitRefused(shop.rotate())
	shop.stopUnharmed()

	c.run("kubectl", "delete", "namespace", shop.namespace)
	left := c.query("postgres", fmt.Sprintf(`SELECT datname FROM pg_database WHERE datname = '%s'
		UNION SELECT rolname FROM pg_roles WHERE starts_with(rolname, '%[1]s')`, before.database))
	if left != "" {
		c.t.Errorf("the tenant's namespace is gone, and the server still has:\n%s", left)
	}
}
