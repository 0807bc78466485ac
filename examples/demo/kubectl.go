package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/chandler-catalog/chandler/examples/nats"
)

// kubectl runs kubectl against the demo's cluster, and returns what it printed.
func (d *demo) kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, d.cluster.Kubectl, args...) //nolint:gosec // The program and its arguments are the demo's own.
	// The user's own preferences and cache stay out of it.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+d.cluster.Kubeconfig, "KUBERC=off",
		"KUBECACHEDIR="+filepath.Join(filepath.Dir(d.cluster.Kubeconfig), "kubectl-cache"))
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return string(out), nil
}

// show runs kubectl in view of the user.
func (d *demo) show(ctx context.Context, args ...string) error {
	d.command("kubectl " + strings.Join(args, " "))
	out, err := d.kubectl(ctx, "", args...)
	d.output(out)
	return err
}

// apply applies a manifest, with the address that the broker really has.
func (d *demo) apply(ctx context.Context, path string) error {
	manifest, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	d.command("kubectl apply -f " + path)
	out, err := d.kubectl(ctx, strings.ReplaceAll(string(manifest), nats.BrokerAddress, d.brokerAddress), "apply", "-f", "-")
	d.output(out)
	return err
}

// awaitReady waits for an object, and shows what is in the way if it never gets ready.
func (d *demo) awaitReady(ctx context.Context, namespace, object string) error {
	err := d.show(ctx, "wait", "--for=condition=Ready", object, "-n", namespace, patienceFlag)
	if err != nil && ctx.Err() == nil {
		_ = d.show(ctx, "get", "chandler", "-A") // the first error is the one to report
	}
	return err
}
