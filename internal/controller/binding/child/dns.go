package child

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/controller/kube"
)

// A pod completes a short name, such as pg.databases.svc, with its search domains. An ExternalName Service is a CNAME
// record, and nothing completes the target of one.

// clusterDomain is the cluster's DNS domain, which the kubelet puts among the search domains of the controller's pod.
var clusterDomain = sync.OnceValue(func() string {
	settings, _ := os.ReadFile("/etc/resolv.conf") // Outside a pod, the file does not name the domain anyway.
	return domainIn(string(settings))
})

func domainIn(resolvConf string) string {
	for line := range strings.Lines(resolvConf) {
		words := strings.Fields(line)
		// The search list of a pod starts with NAMESPACE.svc.DOMAIN svc.DOMAIN.
		if len(words) > 2 && words[0] == "search" && strings.HasSuffix(words[1], "."+words[2]) {
			if domain, ok := strings.CutPrefix(words[2], "svc."); ok {
				return strings.TrimSuffix(domain, ".")
			}
		}
	}
	return "cluster.local"
}

// fullName completes the name of a Service that ends in .svc, and returns any other name as it is.
func fullName(host string) string {
	if strings.HasSuffix(host, ".svc") {
		return host + "." + clusterDomain()
	}
	return host
}

// shortNameWarning explains why a host that is still shorter will not resolve, or returns "". Such a name is not completed,
// because it could as well be a public one, and whoever can create a namespace could then take its traffic.
func shortNameWarning(ctx context.Context, c *kube.Cluster, host string) string {
	labels, example := strings.Split(host, "."), host+".NAMESPACE.svc"
	if n := len(labels); n > 1 {
		service := types.NamespacedName{Namespace: labels[n-1], Name: labels[n-2]}
		if c.Cache.Get(ctx, types.NamespacedName{Name: service.Namespace}, &corev1.Namespace{}) != nil ||
			c.APIReader.Get(ctx, service, kube.Partial("Service")) != nil {
			return ""
		}
		example = host + ".svc"
	}
	return fmt.Sprintf("the Service will not resolve, because the broker's host %s is a short name that needs a pod's search domains; "+
		"the broker must give a full name, such as %s", host, example)
}
