// Command broker serves the counters, and a broker that hands them out.
package main

import (
	"log"
	"net/http"
	"os"
	"time"

	"github.com/chandler-catalog/chandler/examples/counter"
	"github.com/chandler-catalog/chandler/osb"
)

func main() {
	const address = "127.0.0.1:8650"
	server := &http.Server{Addr: address, Handler: routes("http://" + address), ReadHeaderTimeout: 10 * time.Second}
	log.Println("Listening on", address)
	log.Fatal(server.ListenAndServe())
}

func routes(url string) http.Handler {
	provider := counter.New(url + "/next")
	mux := http.NewServeMux()
	mux.Handle("POST /next/", provider)
	mux.Handle("/v2/", osb.NewHandler(provider, osb.HandlerOptions{
		Username: os.Getenv("CHANDLER_BROKER_USERNAME"),
		Password: os.Getenv("CHANDLER_BROKER_PASSWORD"),
	}))
	return mux
}
