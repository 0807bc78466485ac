// Command controller serves the counters, and runs Chandler with their provider compiled in.
package main

import (
	"log"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/chandler-catalog/chandler"
	"github.com/chandler-catalog/chandler/examples/counter"
	"github.com/chandler-catalog/chandler/osb"
)

func main() {
	const address = "127.0.0.1:8651"
	provider := counter.New("http://" + address)
	server := &http.Server{Addr: address, Handler: provider, ReadHeaderTimeout: 10 * time.Second}
	go func() { log.Fatal(server.ListenAndServe()) }()

	cluster, err := config.GetConfig()
	if err != nil {
		log.Fatal(err)
	}
	err = chandler.Start(signals.SetupSignalHandler(), cluster, chandler.Options{
		InstallTypes: true,
		Providers:    map[string]osb.Provider{"counter": provider},
	})
	if err != nil {
		log.Fatal(err)
	}
}
