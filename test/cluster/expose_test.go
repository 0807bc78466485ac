package cluster

import corev1 "k8s.io/api/core/v1"

// The broker gives the host pg.databases.svc, which resolves only through a pod's search path.
func exposeName(c cluster) {
	connectThroughService(c.newTenant("expose-name", "small"), corev1.ServiceTypeExternalName)
}

func exposeAddress(c cluster) {
	// An EndpointSlice cannot lead to another Service's address, so this is the pod's.
	address := c.run("kubectl", "get", "pods", "--namespace=databases", "--selector=app=pg", "--output=jsonpath={.items[0].status.podIP}")
	c.upgrade("--set=postgres.config.server.host=" + address)
	c.waitOldPodsGone()
	connectThroughService(c.newTenant("expose-address", "small"), corev1.ServiceTypeClusterIP)
}

func connectThroughService(shop tenant, want corev1.ServiceType) {
	shop.bind("--expose", "--restart=all", "--overlap=1s")
	var service corev1.Service
	shop.admin.get(shop.namespace, "orders", &service)
	if service.Spec.Type != want {
		shop.t.Fatalf("the Service has the type %s, want %s", service.Spec.Type, want)
	}
	// DNS and the node's rules follow a new Service after a moment.
	host := "orders." + shop.namespace + ".svc"
	shop.eventually("the Service to answer", func() error {
		_, err := shop.admin.try("", "kubectl", "exec", "--namespace=databases", "deployment/pg", "--", "pg_isready", "--username=postgres", "--host", host)
		return err
	})
	shop.start(app{host: host})
	shop.waitRefused(shop.rotate())
	shop.stopUnharmed()
}
