package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// A takeover is an old instance or binding, and the object of Chandler's that adopts its id.
type takeover struct {
	old    *unstructured.Unstructured
	id     string
	object client.Object
	// create is false if the object exists.
	create bool
}

// A service is an instance with its bindings.
type service struct {
	// plan has the schemas of the plan in effect. It may be nil.
	plan     *v1.ServicePlan
	instance takeover
	receipt  receipt.Receipt
	bindings []*takeover
}

// shouldAdopt reports whether an old object is to be adopted, and plans the release of one that is not. Whatever may exist
// at a broker is adopted, since that deletes nothing and lets the user delete it later. wasReconciled is true if something
// besides the status shows that the old controller worked on the object.
func shouldAdopt[Spec any](p *Plan, raw *unstructured.Unstructured, o *old[Spec], id string, wasReconciled bool) bool {
	switch state := o.state(); {
	case o.Status.blank() && wasReconciled && id != "":
		p.note(raw, "it has lost its status, as in a restore, so it is taken to exist as its spec says")
	case state == absent || id == "":
		reason := "the broker does not have it"
		if o.Status.blank() && id != "" {
			reason = "Service Catalog has not worked on it"
			p.note(raw, "it has no status, so it is taken to be new. If it was restored from a backup, the broker may have it: adopt it as a new %s with the spec.externalID %s", shortKind(raw), id)
		}
		p.step(raw, id, "leave out: "+reason)
		p.releaseLast = append(p.releaseLast, raw)
		return false
	case state == busy && !slices.Contains(p.options.IgnoreOperation, flagName(raw)):
		p.block(raw, "an operation is in flight (%s). Let Service Catalog finish it before you stop its controller. If it never will: --ignore-operation %s",
			cmp.Or(o.Status.CurrentOperation, "a clean-up"), flagName(raw))
	case o.DeletionTimestamp != nil:
		p.note(raw, "its deletion was asked for, and will not go on. To finish it, delete the new %s under the deletionPolicy Delete", shortKind(raw))
	case state != exists:
		p.note(raw, "it failed or was cut off, so the broker may not have it whole. To clean up, delete the new %s under the deletionPolicy Delete", shortKind(raw))
	}
	return true
}

func (p *Plan) skip(raw *unstructured.Unstructured) {
	p.Skipped++
	p.step(raw, "", "skip")
}

func (p *Plan) planInstances(ctx context.Context) error {
	holders := map[string]string{}
	for _, raw := range p.unreleased("ServiceInstance") {
		var o oldInstance
		if p.skips(raw) {
			p.skip(raw)
			continue
		}
		if err := toTyped(raw, &o); err != nil {
			p.block(raw, "%v", err)
			continue
		}
		id := o.Spec.ExternalID
		if !shouldAdopt(p, raw, &o, id, o.Spec.entry(classKind, o.Namespace).name != "" || o.Status.blank() && p.wasBound(raw)) {
			continue
		}
		if holder, taken := holders[id]; taken {
			p.block(raw, "instance %s has the same id, and a service can have one instance; share it with spec.shareWith", holder)
		}
		holders[id] = nameOf(raw)
		s := &service{instance: takeover{old: raw, id: id}}
		p.services = append(p.services, s)
		if err := p.planInstance(ctx, s, o); err != nil {
			return err
		}
	}
	return nil
}

// wasBound reports whether a binding of an old instance has its Secret. Service Catalog's webhook
// clears the resolved class of a restored instance, so this may be all that shows that it exists.
func (p *Plan) wasBound(instance *unstructured.Unstructured) bool {
	return slices.ContainsFunc(p.snapshot.old, func(raw *unstructured.Unstructured) bool {
		var o oldBinding
		return raw.GetKind() == "ServiceBinding" && raw.GetNamespace() == instance.GetNamespace() && toTyped(raw, &o) == nil &&
			o.Spec.InstanceRef.Name == instance.GetName() && p.hasSecret(o)
	})
}

func (p *Plan) planInstance(ctx context.Context, s *service, o oldInstance) error {
	name := client.ObjectKeyFromObject(s.instance.old)
	existing := p.snapshot.instances[name]
	if existing != nil {
		if s.instance.object = existing; !p.checkExisting(s.instance.old, existing, existing.Spec.ExternalID, s.instance.id) {
			return nil
		}
		if adopted(existing, s.instance.id) {
			p.step(s.instance.old, s.instance.id, "finish: it is adopted")
			return nil
		}
	}
	classKey := o.Spec.entry(classKind, o.Namespace)
	class, wanted := p.entries[classKey], p.entries[o.Spec.entry(planKind, o.Namespace)]
	s.receipt = receipt.Receipt{
		ID: s.instance.id, Instance: name, Reason: receipt.Migrated, FormerCluster: p.options.FormerCluster,
		Broker: types.NamespacedName{Namespace: cmp.Or(classKey.namespace, p.cluster.GlobalNamespace), Name: cmp.Or(class.ClusterServiceBrokerName, class.ServiceBrokerName)},
		Class:  v1.CatalogEntry{ID: class.ExternalID, Name: class.ExternalName},
		Plan:   v1.CatalogEntry{ID: wanted.ExternalID, Name: wanted.ExternalName},
	}
	r := &s.receipt
	if inEffect := o.Status.planInEffect(); inEffect.ID != "" && inEffect.ID != r.Plan.ID {
		asked := cmp.Or(wanted.ExternalName, o.Spec.ClusterServicePlanExternalName, o.Spec.ServicePlanExternalName, inEffect.Name)
		if r.Plan = inEffect; asked != inEffect.Name {
			p.note(s.instance.old, "it stays on plan %q, since its change to %q never took effect; to try again, set spec.plan", inEffect.Name, asked)
		}
	}
	if r.Class.ID == "" || r.Plan.ID == "" || !p.hasBroker(r.Broker) {
		p.block(s.instance.old, "its broker, class or plan is gone from Service Catalog, or was never resolved. Register the broker with Chandler, and run: "+
			"chandler adopt %s -n %s --external-id %s --class CLASS --plan PLAN", name.Name, name.Namespace, s.instance.id)
		return nil
	}
	s.plan = p.planInEffect(r, classKey.namespace)
	p.planReceipt(s)
	p.step(s.instance.old, s.instance.id, fmt.Sprintf("adopt as %s, plan %s", r.Class.Name, r.Plan.Name))
	if existing != nil {
		if plan := existing.Spec.Plan; existing.Labels[migrated] == "" && !slices.Contains([]string{"", r.Plan.ID, r.Plan.Name}, plan) {
			p.block(s.instance.old, "Chandler's instance of this name would change the plan from %q to %q; set its spec.plan to the first for now", r.Plan.Name, plan)
		}
		return nil
	}

	c := p.converter()
	o.Spec = oldInstanceSpec{oldRequest: o.Spec.oldRequest, ClusterServiceClassExternalID: r.Class.ID, ClusterServicePlanExternalID: r.Plan.ID}
	if err := p.checkParameters(ctx, c, s.instance.old, &o.Spec.oldRequest, o.Status, s.plan); err != nil {
		return err
	}
	s.instance.object, s.instance.create = c.instance(o), true
	p.prepare(s.instance.old, c, s.instance.object)
	return nil
}

// planInEffect returns the plan that a receipt names, from among the old plans of a namespace or of the cluster, or nil.
func (p *Plan) planInEffect(r *receipt.Receipt, namespace string) *v1.ServicePlan {
	for key, entry := range p.entries {
		if key.kind == planKind && key.namespace == namespace && entry.ExternalID == r.Plan.ID {
			plan := p.entries.plan(key)
			if broker := p.snapshot.brokers[r.Broker]; broker != nil {
				plan.Status.SchemaValidation = broker.Spec.SchemaValidation
			}
			return plan
		}
	}
	return nil
}

func (p *Plan) planReceipt(s *service) {
	want := s.receipt
	stored := p.snapshot.configMaps[types.NamespacedName{Namespace: p.cluster.GlobalNamespace, Name: receipt.Name(s.instance.id)}]
	if stored == nil {
		p.receipts = append(p.receipts, write{want.ConfigMap(p.cluster.GlobalNamespace), s.instance.old})
		return
	}
	found, err := receipt.Parse(stored)
	want.FormerCluster = cmp.Or(want.FormerCluster, found.FormerCluster)
	switch {
	case err != nil:
		p.block(s.instance.old, "%v", err)
	case found.Instance != want.Instance || found.Broker != want.Broker:
		p.block(s.instance.old, "a receipt grants its id to instance %s at broker %s; if that is wrong: chandler discard %s", found.Instance, found.Broker, s.instance.id)
	case found != want && (!found.Adopted || s.instance.object == nil):
		edited := stored.DeepCopy()
		maps.Copy(edited.Data, want.ConfigMap(p.cluster.GlobalNamespace).Data)
		p.receipts = append(p.receipts, write{edited, s.instance.old})
	}
}

// checkParameters removes the sources that no longer exist, which Service Catalog did not read again and Chandler would
// wait for. It adds a note if the parameters differ from those that the broker has, or do not fit the plan, which may be nil.
func (p *Plan) checkParameters(ctx context.Context, c *converter, raw *unstructured.Unstructured, request *oldRequest, status oldStatus, plan *v1.ServicePlan) error {
	var sources []parameters.Source
	all := request.ParametersFrom
	request.ParametersFrom = nil
	for _, from := range all {
		if ref := from.SecretKeyRef; ref != nil {
			secret, err := p.secret(ctx, raw.GetNamespace(), ref.Name)
			if err != nil {
				return err
			}
			if secret == nil || secret.Data[ref.Key] == nil {
				p.note(raw, "key %q of Secret %q is gone, so it is left out of parametersFrom, and later requests will lack its values", ref.Key, ref.Name)
				continue
			}
			sources = append(sources, parameters.Source{Name: fmt.Sprintf("key %q of Secret %q", ref.Key, ref.Name), Secret: true, Data: secret.Data[ref.Key]})
		}
		request.ParametersFrom = append(request.ParametersFrom, from)
	}
	set, err := parameters.Merge(request.inline(), sources)
	if err != nil {
		p.block(raw, "%v", err)
		return nil
	}
	c.reviewParameters(review{binding: raw.GetKind() == "ServiceBinding", plan: plan, inline: request.inline(), all: set})
	if sent := status.ExternalProperties; sent != nil && len(sources) == len(all) && sent.ParameterChecksum != checksum(set) {
		p.note(raw, "its parameters have changed since the broker last took them. They are not sent until they change again")
	}
	return nil
}

// checksum computes Service Catalog's checksum, which is over the parameters as package json decodes and encodes them.
func checksum(set parameters.Set) string {
	var values map[string]any
	if json.Unmarshal(set.JSON(), &values) != nil || len(values) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(values) // What was decoded encodes.
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}
