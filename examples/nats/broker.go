package nats

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/chandler-catalog/chandler/osb"
)

// The address and login that examples/broker.yaml registers.
const (
	BrokerAddress  = "127.0.0.1:8642"
	BrokerUsername = "chandler"
	BrokerPassword = "example-only"
)

// Broker returns an HTTP server that offers the provider as a service broker.
// The login is public, so serve it on loopback only.
func (p *Provider) Broker(logger *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           osb.NewHandler(p, osb.HandlerOptions{Username: BrokerUsername, Password: BrokerPassword, Logger: logger}),
		ReadHeaderTimeout: 10 * time.Second,
	}
}
