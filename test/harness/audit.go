package harness

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

// SecretPrefix marks a value as secret. Text that holds it must show in no log, event or object of
// Chandler's, so it belongs in Secrets and in brokers' replies, and not in a spec.
const SecretPrefix = "marked-secret-"

// MarkSecret makes the cluster treat a value that lacks [SecretPrefix] as secret.
func (c *Cluster) MarkSecret(value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.secrets = append(c.secrets, value)
}

// leak returns an error that shows the first secret in a text, plain or in base64.
func (c *Cluster) leak(where, text string) error {
	c.mu.Lock()
	secrets := append(slices.Clone(c.secrets), faultybroker.Username+":"+faultybroker.Password)
	c.mu.Unlock()
	for _, secret := range secrets {
		// Only whole groups of three bytes encode the same whatever follows them.
		encoded := base64.StdEncoding.EncodeToString([]byte(secret[:len(secret)/3*3]))
		for _, form := range []string{secret, encoded} {
			if at := strings.Index(text, form); at >= 0 && form != "" {
				return fmt.Errorf("a secret shows in %s: ...%s", where, text[max(0, at-300):at+len(form)])
			}
		}
	}
	return nil
}

func (c *Cluster) leakIn(obj client.Object) error {
	text, err := json.Marshal(obj)
	if err != nil {
		return err
	}
	return c.leak(describe(obj), string(text))
}

func (c *Cluster) audit() error {
	var errs []error
	for _, log := range c.allLogs() {
		text := log.String()
		errs = append(errs, c.leak("the controller's log", text), crash(text))
	}
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	for _, list := range []client.ObjectList{
		&corev1.EventList{}, &v1.ServiceBrokerList{}, &v1.ServiceClassList{}, &v1.ServicePlanList{},
		&v1.ServiceInstanceList{}, &v1.ServiceBindingList{}, &corev1.ConfigMapList{},
	} {
		// A test may have deleted the types, or never have installed them.
		if err := c.Client.List(ctx, list); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			errs = append(errs, fmt.Errorf("searching %T for secrets: %w", list, err))
		}
		errs = append(errs, meta.EachListItem(list, func(item runtime.Object) error { return c.leakIn(item.(client.Object)) }))
	}
	return errors.Join(errs...)
}

// crash finds a panic, even one that a work queue recovered from, or a data race.
func crash(log string) error {
	for _, sign := range []string{"panic: ", "Observed a panic", "fatal error: ", "DATA RACE"} {
		if at := strings.Index(log, sign); at >= 0 {
			return fmt.Errorf("the controller crashed:\n%s", log[at:min(len(log), at+6000)])
		}
	}
	return nil
}
