package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// What the manifests declare.
const (
	brokerManifest  = "examples/broker.yaml"
	shopManifest    = "examples/shop.yaml"
	globalNamespace = "chandler-catalog"
	namespace       = "shop"
	name            = "events"
)

const patience = time.Minute

var patienceFlag = "--timeout=" + patience.String()

func (d *demo) story(ctx context.Context, interactive bool) (err error) {
	if err := d.register(ctx); err != nil {
		return err
	}
	if err := d.order(ctx); err != nil {
		return err
	}
	uri, err := d.readSecret(ctx)
	if err != nil {
		return err
	}
	if err := d.sendMessage(uri); err != nil {
		return err
	}
	stopConsole, err := d.serveConsole(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopConsole()) }()
	if !interactive {
		d.say("It ends with the demo, which stays up only on a terminal.")
		return d.tearDown(ctx, uri)
	}
	d.invite()
	<-ctx.Done()
	return nil
}

func (d *demo) register(ctx context.Context) error {
	d.step("Register the broker, as an operator")
	if err := d.apply(ctx, brokerManifest); err != nil {
		return err
	}
	if err := d.awaitReady(ctx, globalNamespace, "servicebrokers.chandler.dev/nats"); err != nil {
		return err
	}
	return d.show(ctx, "get", "servicebrokers.chandler.dev,serviceclasses.chandler.dev,serviceplans.chandler.dev", "-n", globalNamespace)
}

func (d *demo) order(ctx context.Context) error {
	d.step("Ask for an instance and a binding, as a team")
	if err := d.apply(ctx, shopManifest); err != nil {
		return err
	}
	if err := d.awaitReady(ctx, namespace, "servicebindings.chandler.dev/"+name); err != nil {
		return err
	}
	return d.show(ctx, "get", "serviceinstances.chandler.dev,servicebindings.chandler.dev", "-n", namespace)
}

// readSecret shows the credentials, less the password, and returns their URI.
func (d *demo) readSecret(ctx context.Context) (string, error) {
	d.step("Read the Secret " + namespace + "/" + name)
	out, err := d.kubectl(ctx, "", "get", "secret", name, "-n", namespace, "-o", "json")
	if err != nil {
		return "", err
	}
	var secret struct{ Data map[string][]byte }
	if err := json.Unmarshal([]byte(out), &secret); err != nil {
		return "", fmt.Errorf("read the Secret: %w", err)
	}
	uri, password := string(secret.Data["uri"]), string(secret.Data["password"])
	if uri == "" || password == "" {
		return "", errors.New("the Secret lacks a uri or a password")
	}
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		d.say("%-9s %s", key, strings.ReplaceAll(string(secret.Data[key]), password, "********"))
	}
	return uri, nil
}

func (d *demo) sendMessage(uri string) error {
	d.step("Use the credentials")
	conn, err := nats.Connect(uri, nats.Timeout(patience))
	if err != nil {
		return fmt.Errorf("connect to NATS: %w", err)
	}
	defer conn.Close()
	const subject, text = "orders.placed", "40 fathoms of rope"
	sub, err := conn.SubscribeSync(subject)
	if err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	if err := conn.Publish(subject, []byte(text)); err != nil {
		return fmt.Errorf("publish: %w", err)
	}
	d.say("Published %q on %s.", text, subject)
	msg, err := sub.NextMsg(patience)
	if err != nil {
		return fmt.Errorf("receive: %w", err)
	}
	d.say("Received  %q on %s.", msg.Data, msg.Subject)
	return nil
}

func (d *demo) invite() {
	d.step("Look around, in another terminal")
	d.say("export KUBECONFIG=%s", shellQuote(d.cluster.Kubeconfig))
	d.say(`export PATH=%s:"$PATH"`, shellQuote(filepath.Dir(d.cluster.Kubectl)))
	fmt.Println()
	d.say("kubectl get chandler -A")
	d.say("kubectl explain serviceinstances.spec --api-version chandler.dev/v1")
	d.say("kubectl describe serviceinstances.chandler.dev %s -n %s", name, namespace)
	d.say("kubectl get secret %s -n %s -o jsonpath='{.data.uri}' | base64 -d", name, namespace)
	d.say("kubectl delete servicebindings.chandler.dev %s -n %s   # revokes the user", name, namespace)
	d.say("kubectl apply -f %s   # binds again, with a new password", shopManifest)
	fmt.Println("\nPress Ctrl-C to stop everything.")
}

func (d *demo) tearDown(ctx context.Context, uri string) error {
	d.step("Delete the binding, the instance and the broker")
	for _, object := range [][]string{
		{"servicebindings.chandler.dev", name, "-n", namespace},
		{"serviceinstances.chandler.dev", name, "-n", namespace},
		{"servicebrokers.chandler.dev", "nats", "-n", globalNamespace},
	} {
		if err := d.show(ctx, slices.Concat([]string{"delete"}, object, []string{patienceFlag})...); err != nil {
			return err
		}
	}

	d.step("Check that the credentials no longer work")
	if _, err := d.kubectl(ctx, "", "wait", "--for=delete", "secret/"+name, "-n", namespace, patienceFlag); err != nil {
		return err
	}
	d.say("The Secret is gone.")
	conn, err := nats.Connect(uri, nats.Timeout(patience))
	if err == nil {
		conn.Close()
		return errors.New("NATS still accepts the credentials of the deleted binding")
	}
	if !errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("NATS should have refused the login, but: %w", err)
	}
	d.say("NATS refuses the old login (%v).", err)
	return nil
}
