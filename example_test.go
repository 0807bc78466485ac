package chandler_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"github.com/chandler-catalog/chandler"
	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/examples/counter"
	"github.com/chandler-catalog/chandler/osb"
)

func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// Install the types in the cluster of the kubeconfig. They can be used as soon as the call returns.
func ExampleInstallTypes() {
	cluster := config.GetConfigOrDie()
	must(chandler.InstallTypes(context.Background(), cluster))

	served, err := discovery.NewDiscoveryClientForConfigOrDie(cluster).ServerResourcesForGroupVersion(v1.GroupVersion.String())
	must(err)
	for _, resource := range served.APIResources {
		if resource.SingularName != "" {
			fmt.Println(resource.Kind)
		}
	}
	// Unordered output:
	// ServiceBroker
	// ServiceClass
	// ServicePlan
	// ServiceInstance
	// ServiceBinding
}

// Run Chandler with a compiled-in provider, order its service, and read the credentials.
func ExampleStart() {
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	defer stop()
	cluster := config.GetConfigOrDie()
	must(chandler.InstallTypes(ctx, cluster))
	must(v1.AddToScheme(scheme.Scheme))

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		must(chandler.Start(ctx, cluster, chandler.Options{
			GlobalNamespace: "default",
			Providers:       map[string]osb.Provider{"counter": counter.New("https://counter.example.com")},
			Logger:          logr.FromSlogHandler(slog.DiscardHandler),
		}))
	}()

	kube, err := client.New(cluster, client.Options{})
	must(err)
	name := metav1.ObjectMeta{Namespace: "default", Name: "tickets"}
	must(kube.Create(ctx, &v1.ServiceBroker{ObjectMeta: name, Spec: v1.ServiceBrokerSpec{Provider: "counter"}}))
	must(kube.Create(ctx, &v1.ServiceInstance{ObjectMeta: name, Spec: v1.ServiceInstanceSpec{Class: "counter", Plan: "basic"}}))
	must(kube.Create(ctx, &v1.ServiceBinding{ObjectMeta: name, Spec: v1.ServiceBindingSpec{InstanceRef: v1.Reference{Name: "tickets"}}}))

	secret := &corev1.Secret{ObjectMeta: name}
	must(wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := kube.Get(ctx, client.ObjectKeyFromObject(secret), secret)
		return err == nil, client.IgnoreNotFound(err)
	}))
	fmt.Printf("%.28s...\n", secret.Data["uri"])

	stop()
	<-ended
	// Output: https://counter.example.com/...
}
