package main

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/console"
)

// serveConsole does what "chandler console" does, until stop is called.
func (d *demo) serveConsole(ctx context.Context) (stop func() error, err error) {
	d.step("Open the console in a browser")
	client, err := actions.New(rest.CopyConfig(d.cluster.Config), globalNamespace)
	if err != nil {
		return nil, err
	}
	show := func(address string) { d.say("%s", d.style(cyan, address)) }
	server, err := console.Listen(ctx, client, console.Options{Listen: "127.0.0.1:0", Namespace: namespace, Context: "demo", Renewed: show})
	if err != nil {
		return nil, err
	}
	show(server.Address())
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(ctx) }()
	return func() error {
		cancel()
		return <-stopped
	}, nil
}
