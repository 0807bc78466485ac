// Command nats-broker serves the example NATS broker where examples/broker.yaml expects it.
// Its accounts and their data last until it stops.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/chandler-catalog/chandler/examples/nats"
)

func main() {
	listen := flag.String("listen", nats.BrokerAddress, "the broker's `address`; its login is public, so keep it on loopback")
	natsPort := flag.Int("nats-port", 0, "the NATS server's loopback `port` (default: a free one)")
	flag.Parse()
	if err := run(*listen, *natsPort); err != nil {
		fmt.Fprintln(os.Stderr, "nats-broker:", err)
		os.Exit(1)
	}
}

func run(listen string, natsPort int) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	provider, err := nats.Start(natsPort)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, provider.Close()) }()

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with -listen, and put it in examples/broker.yaml", err)
	}
	broker := provider.Broker(slog.Default())
	context.AfterFunc(ctx, func() { _ = broker.Close() })
	fmt.Printf("The NATS broker is at http://%s. With the controller running, try: kubectl apply -f examples/\n", listener.Addr())
	if err := broker.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
