package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/chandler-catalog/chandler/osb"
)

const (
	sweepInterval = time.Minute
	// shutdownGrace is below the 30 s that Kubernetes gives a pod.
	shutdownGrace = 20 * time.Second
)

// Serve answers as a broker, and sweeps, until ctx ends. It then lets the open requests finish.
// With no certificate it speaks plain HTTP.
func (p *Provider) Serve(ctx context.Context, listener net.Listener, login osb.HandlerOptions, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) error {
	login.Logger = p.log
	server := &http.Server{
		Handler:           p.withHealth(osb.NewHandler(p, login)),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      workTimeout + time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    128 << 10,
		ErrorLog:          slog.NewLogLogger(p.log.Handler(), slog.LevelWarn),
	}
	scheme := "http"
	if certificate != nil {
		scheme, listener = "https", tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate})
	} else if tcp, ok := listener.Addr().(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
		p.log.Warn("Passwords will cross the network in the clear, unless a proxy encrypts them; pass --tls-cert-file and --tls-key-file")
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	go wait.UntilWithContext(ctx, p.sweepAndLog, sweepInterval)
	p.log.Info("Serving", "url", scheme+"://"+listener.Addr().String())

	select {
	case err := <-failed:
		return fmt.Errorf("serving: %w", err)
	case <-ctx.Done():
	}
	p.log.Info("Shutting down")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	err := server.Shutdown(grace)
	if errors.Is(err, context.DeadlineExceeded) {
		p.log.Warn("Interrupting the open requests; their repeats will finish them")
		return server.Close()
	}
	return err
}

// withHealth uses no [http.ServeMux], whose redirect to a cleaner path could turn an unbind into a deprovision.
func (p *Provider) withHealth(broker http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/readyz":
			if !p.Ready(r.Context()) {
				http.Error(w, serverDown, http.StatusServiceUnavailable)
				return
			}
			fallthrough
		case "/healthz":
			fmt.Fprintln(w, "ok")
		default:
			broker.ServeHTTP(w, r)
		}
	})
}

func (p *Provider) sweepAndLog(ctx context.Context) {
	sweep, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	if err := p.Sweep(sweep); err != nil && ctx.Err() == nil {
		p.log.Error("A sweep failed, and will be repeated", "error", err)
	}
}
