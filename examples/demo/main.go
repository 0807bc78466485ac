// Command demo takes the manifests in examples/ to working NATS credentials, on a real control
// plane on loopback. Run it with "make demo".
//
// On a terminal it stays up until Ctrl-C. Elsewhere it deletes what it made, checks that the
// credentials no longer work, and exits.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"golang.org/x/term"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/chandler-catalog/chandler"
	"github.com/chandler-catalog/chandler/examples/nats"
	"github.com/chandler-catalog/chandler/test/controlplane"
)

const logPath = "bin/demo.log"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait
	d := &demo{screen: newScreen()}
	if err := d.run(ctx, term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		fmt.Fprintf(os.Stderr, "\ndemo: %v\n", err)
		os.Exit(1)
	}
	fmt.Println("\nDone. Nothing is left running.")
}

type demo struct {
	screen
	cluster *controlplane.ControlPlane
	// brokerAddress takes the place of the one in the manifests.
	brokerAddress string
}

// run starts the three servers, tells the story, and stops them in reverse order.
func (d *demo) run(ctx context.Context, interactive bool) (err error) {
	if _, err := os.Stat(brokerManifest); err != nil {
		return fmt.Errorf(`%w; run "make demo" in the repository's root`, err)
	}
	logFile, err := createLog()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, logFile.Close()) }()
	logs := slog.NewTextHandler(logFile, nil)
	logger := logr.FromSlogHandler(logs)
	klog.SetLogger(logger)
	ctrllog.SetLogger(logger)

	d.step("Start a Kubernetes control plane")
	if d.cluster, err = controlplane.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.cluster.Stop()) }()
	d.say("etcd, the API server and the controller manager are up at %s.", d.cluster.Config.Host)

	d.step("Start the NATS broker")
	provider, err := nats.Start(0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, provider.Close()) }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	broker := provider.Broker(slog.New(logs))
	go func() { _ = broker.Serve(listener) }() // ends with Close
	defer func() { err = errors.Join(err, broker.Close()) }()
	d.brokerAddress = listener.Addr().String()
	d.say("It speaks the Open Service Broker API at http://%s.", d.brokerAddress)

	d.step("Start Chandler")
	if err := chandler.InstallTypes(ctx, rest.CopyConfig(d.cluster.Config)); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() {
		defer cancel() // a controller that fails ends the demo
		stopped <- chandler.Start(ctx, rest.CopyConfig(d.cluster.Config), chandler.Options{InstallTypes: true, Logger: logger})
	}()
	defer func() {
		cancel()
		if failure := <-stopped; failure != nil && !errors.Is(failure, context.Canceled) {
			err = fmt.Errorf("the controller stopped: %w", failure)
		}
		if err != nil {
			err = fmt.Errorf("%w\nThe controller's log is in %s", err, logPath)
		}
	}()
	if _, err := d.kubectl(ctx, "", "wait", "--for=create", "namespace/"+globalNamespace, patienceFlag); err != nil {
		return err
	}
	d.say("The five kinds are installed. The controller logs to %s.", logPath)

	return d.story(ctx, interactive)
}

func createLog() (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(logPath), 0o750); err != nil {
		return nil, err
	}
	return os.Create(logPath)
}
