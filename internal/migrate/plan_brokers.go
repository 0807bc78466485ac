package migrate

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// newName returns the name under which Chandler knows an old broker.
func (p *Plan) newName(broker *unstructured.Unstructured) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(broker.GetNamespace(), p.cluster.GlobalNamespace), Name: broker.GetName()}
}

// hasBroker reports whether Chandler has a broker of this name, or is about to.
func (p *Plan) hasBroker(broker types.NamespacedName) bool {
	return p.snapshot.brokers[broker] != nil ||
		slices.ContainsFunc(p.unreleased("ClusterServiceBroker", "ServiceBroker"), func(o *unstructured.Unstructured) bool { return p.newName(o) == broker })
}

func (p *Plan) planBrokers(ctx context.Context) error {
	later := p.Steps
	p.Steps = nil
	for _, raw := range p.unreleased("ClusterServiceBroker", "ServiceBroker") {
		var o oldBroker
		if err := toTyped(raw, &o); err != nil {
			return err
		}
		name, c := p.newName(raw), p.converter()
		used := slices.ContainsFunc(p.services, func(s *service) bool { return s.receipt.Broker == name })
		broker, login := c.broker(o)
		existing := p.snapshot.brokers[name]
		p.releaseLast = append(p.releaseLast, raw)
		switch {
		case o.DeletionTimestamp != nil && !used:
			p.step(raw, "", "leave out: it is being deleted")
			continue
		case existing == nil:
			p.prepare(raw, c, broker)
			if c.failed() {
				p.block(raw, "correct it, or create Chandler's ServiceBroker %s yourself", name)
				continue
			}
			p.newBrokers = append(p.newBrokers, write{broker, raw})
			p.step(raw, "", "register in namespace "+name.Namespace)
			p.noteDuplicates(raw, broker)
		case existing.DeletionTimestamp != nil:
			p.block(raw, "Chandler's broker %s is being deleted; wait until it is gone", name)
		case !sameAddress(existing.Spec.URL, o.Spec.URL) && existing.Labels[migrated] == "":
			p.block(raw, "Chandler's broker %s has another URL. If it is the same broker: kubectl label servicebrokers.chandler.dev %s -n %s %s=true",
				name, name.Name, name.Namespace, migrated)
		default:
			p.step(raw, "", "use the one in namespace "+name.Namespace)
			broker = existing.DeepCopy()
		}
		if err := p.planLogin(ctx, raw, broker, login); err != nil {
			return err
		}
		if used && o.Status.ready() {
			p.awaitedBrokers = append(p.awaitedBrokers, name)
		} else if used {
			p.note(raw, "it was not ready under Service Catalog, so it is not waited for")
		}
	}
	p.Steps = append(p.Steps, later...)
	return nil
}

// noteDuplicates adds a note if Chandler already has the same broker under another name.
func (p *Plan) noteDuplicates(raw *unstructured.Unstructured, broker *v1.ServiceBroker) {
	for name, other := range p.snapshot.brokers {
		if name.Namespace == broker.Namespace && other.Labels[migrated] == "" && sameAddress(other.Spec.URL, broker.Spec.URL) {
			p.note(raw, "Chandler's broker %s has the same URL, so each class will be offered twice, and a new instance must name its spec.broker. If nothing uses that one, delete it", name)
		}
	}
}

func sameAddress(a, b string) bool { return strings.Trim(a, "/ ") == strings.Trim(b, "/ ") }

// planLogin plans a copy of a broker's login in the new broker's namespace. It never overwrites another Secret.
func (p *Plan) planLogin(ctx context.Context, raw *unstructured.Unstructured, broker *v1.ServiceBroker, from oldRef) error {
	auth := broker.Spec.Auth
	if auth == nil || cmp.Or(auth.Basic, auth.Bearer) == nil || from.Name == "" || from.Namespace == broker.Namespace {
		return nil
	}
	source, err := p.secret(ctx, from.Namespace, from.Name)
	if source == nil {
		p.note(raw, "its login, Secret %s/%s, does not exist; create it in namespace %s", from.Namespace, from.Name, broker.Namespace)
		return err
	}
	ref, data := &cmp.Or(auth.Basic, auth.Bearer).SecretRef, maps.Clone(source.Data)
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return key != "username" && key != "password" && key != "token" })
	for _, name := range []string{ref.Name, ownLoginName(broker.Name)} {
		ref.Name = name
		taken, err := p.secret(ctx, broker.Namespace, name)
		if err != nil {
			return err
		}
		if taken != nil && broker.UID == "" && !maps.EqualFunc(taken.Data, data, bytes.Equal) {
			continue
		}
		if name != from.Name && broker.UID == "" {
			p.note(raw, "its login is named %s in namespace %s, where %s is another's. Its manifest must name the first, or the broker is sent the other",
				name, broker.Namespace, from.Name)
		}
		if taken == nil {
			login := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: broker.Namespace, Name: name, Labels: map[string]string{migrated: "true"}}, Data: data}
			p.logins, p.snapshot.secrets[client.ObjectKeyFromObject(login)] = append(p.logins, write{login, raw}), login
			p.Steps = append(p.Steps, Step{Kind: "secret", Name: nameOf(source), Action: "copy to " + nameOf(login)})
		}
		return nil
	}
	p.block(raw, "namespace %s has other Secrets named %s and %s; create Chandler's ServiceBroker %s and its login yourself",
		broker.Namespace, from.Name, ref.Name, nameOf(broker))
	return nil
}
