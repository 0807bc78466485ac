package migrate

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/credentials"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/internal/store/replysecret"
)

func (p *Plan) planBindings(ctx context.Context) error {
	services := map[types.NamespacedName]*service{}
	for _, s := range p.services {
		services[client.ObjectKeyFromObject(s.instance.old)] = s
	}
	for _, raw := range p.unreleased("ServiceBinding") {
		var o oldBinding
		err := toTyped(raw, &o)
		parent := types.NamespacedName{Namespace: raw.GetNamespace(), Name: o.Spec.InstanceRef.Name}
		switch {
		case p.skips(raw) || slices.Contains(p.options.Skip, "instance/"+parent.String()):
			p.skip(raw)
		case err != nil:
			p.block(raw, "%v", err)
		case shouldAdopt(p, raw, &o, o.Spec.ExternalID, p.hasSecret(o)):
			s := services[parent]
			if s == nil {
				s = p.migratedService(parent)
				services[parent] = s
			}
			if err := p.planBinding(ctx, raw, o, s); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Plan) hasSecret(o oldBinding) bool {
	return p.snapshot.secretMetadata[types.NamespacedName{Namespace: o.Namespace, Name: cmp.Or(o.Spec.SecretName, o.Name)}] != nil
}

// migratedService returns an instance that an earlier run took over without one of its bindings, or nil.
func (p *Plan) migratedService(name types.NamespacedName) *service {
	instance := p.snapshot.instances[name]
	for _, raw := range p.snapshot.old {
		if raw.GetKind() != "ServiceInstance" || client.ObjectKeyFromObject(raw) != name || instance == nil {
			continue
		}
		if id, _, _ := unstructured.NestedString(raw.Object, "spec", "externalID"); id != "" && adopted(instance, id) {
			s := &service{instance: takeover{old: raw, id: id, object: instance}}
			p.services = append(p.services, s)
			return s
		}
	}
	return nil
}

// planBinding plans a binding of a service, which is nil if the instance is gone.
func (p *Plan) planBinding(ctx context.Context, raw *unstructured.Unstructured, o oldBinding, s *service) error {
	id, existing, c := o.Spec.ExternalID, p.snapshot.bindings[client.ObjectKeyFromObject(raw)], p.converter()
	if existing != nil && !p.checkExisting(raw, existing, existing.Spec.ExternalID, id) {
		return nil
	}
	if existing == nil {
		if err := p.checkParameters(ctx, c, raw, &o.Spec.oldRequest, o.Status, cmp.Or(s, &service{}).plan); err != nil {
			return err
		}
	}
	binding := c.binding(o)
	secret, err := p.secretOf(ctx, o)
	if err != nil {
		return err
	}
	var inherited *credentials.Inherited
	var borrowed map[string][]byte
	action := "adopt"
	if secret != nil {
		inherited, action = inherit(secret, &binding.Spec.Secret), "adopt with Secret "+secret.Name
		p.secretOwners[client.ObjectKeyFromObject(secret)] = binding
		if borrowed, err = p.borrowedKeys(ctx, raw, o, secret); err != nil {
			return err
		}
	} else if o.Status.ready() {
		p.note(raw, "it has no Secret %q of its own. Chandler fetches the credentials if the broker gives them again; if not: chandler rotate binding %s -n %s",
			naming.SecretNameOf(binding), o.Name, o.Namespace)
	}
	if existing == nil {
		p.prepare(raw, c, binding)
	} else {
		binding = existing
	}
	if s == nil {
		action, p.releaseLast = "keep its id and its Secret: it has no instance", append(p.releaseLast, raw)
	} else {
		s.bindings = append(s.bindings, &takeover{old: raw, id: id, object: binding, create: existing == nil})
	}
	if adopted(binding, id) {
		action = "finish: it is adopted"
		if secret == nil || ownership.Owns(binding, secret) {
			p.step(raw, id, action)
			return nil
		}
	}
	p.step(raw, id, action)
	if secret != nil && !keepsSecret(binding, secret, inherited) {
		p.block(raw, "Chandler's binding of this name would rename or change Secret %q; make its spec.secret what `chandler migrate -f` gives", secret.Name)
	}
	return p.planReplySecret(ctx, raw, binding, replysecret.Reply{ID: id, Inherited: inherited, Borrowed: borrowed})
}

// secretOf returns an old binding's Secret, or nil if it has none or the Secret belongs to something else. Backups strip
// owner references, so a Secret with no owner counts, unless the binding failed.
func (p *Plan) secretOf(ctx context.Context, o oldBinding) (*corev1.Secret, error) {
	secret, err := p.secret(ctx, o.Namespace, cmp.Or(o.Spec.SecretName, o.Name))
	if secret == nil || p.secretOwners[client.ObjectKeyFromObject(secret)] != nil {
		return nil, err
	}
	own := o.Status.ready() || o.Status.blank()
	if owner, ok := ownership.OwnerOf(secret); ok {
		own = owner.Name == o.Name
	} else if ref := metav1.GetControllerOf(secret); ref != nil {
		own = isOld(*ref) && ref.Kind == "ServiceBinding" && ref.Name == o.Name
	}
	if !own {
		return nil, nil
	}
	return secret, nil
}

// inherit returns the Secret's content in the form that is stored in place of the broker's reply. It also adjusts the spec
// to the Secret, so that the first rotation gives the same keys.
func inherit(secret *corev1.Secret, spec *v1.BindingSecret) *credentials.Inherited {
	in := &credentials.Inherited{Type: secret.Type, Data: secret.Data, Omit: spec.Omit}
	// Chandler reserves a few keys, and would rename a credential that has one of them. A template keeps it in place.
	plain, _ := credentials.Render(v1.BindingSecret{Type: "\x00"}, credentials.Source{Reply: in.Reply(), Broker: "\x00"}) // After an error, every key gets a template.
	if spec.Template == nil {
		spec.Template = map[string]v1.SecretTemplate{}
	}
	for key := range secret.Data {
		if _, made := spec.Template[key]; !made && (plain.Data[key] == nil || string(plain.Data[key]) == "\x00") {
			template, _ := value{credentials: []string{key}}.template(false)
			spec.Template[key] = v1.SecretTemplate(template)
		}
	}
	in.Template = maps.Clone(spec.Template)
	// The Secret lacks a key if its transform found nothing, or was added after the bind. A rotation must not fail on that.
	maps.DeleteFunc(spec.Template, func(key string, _ v1.SecretTemplate) bool { _, present := secret.Data[key]; return !present })
	if len(spec.Template) == 0 {
		spec.Template = nil
	}
	return in
}

// keepsSecret reports whether the controller would leave a Secret's name and bytes as they are.
func keepsSecret(binding *v1.ServiceBinding, secret *corev1.Secret, in *credentials.Inherited) bool {
	rendered, err := credentials.Render(binding.Spec.Secret, credentials.Source{Reply: in.Reply(), Inherited: in})
	return err == nil && naming.SecretNameOf(binding) == secret.Name && maps.EqualFunc(rendered.Data, secret.Data, bytes.Equal)
}

// planReplySecret plans the reply Secret that a retained binding would have left. Until the id is adopted, that Secret
// records it, and keeps a binding of the same name from asking for new credentials.
func (p *Plan) planReplySecret(ctx context.Context, raw *unstructured.Unstructured, binding *v1.ServiceBinding, reply replysecret.Reply) error {
	name, id, in := replysecret.Name(binding.Name), reply.ID, reply.Inherited
	stored, err := p.secret(ctx, binding.Namespace, name)
	if err != nil {
		return err
	}
	want := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: binding.Namespace, Name: name}, Type: replysecret.Type}
	var found replysecret.Content
	if stored != nil {
		want = stored.DeepCopy()
		if found, err = replysecret.Decode(stored); err != nil {
			p.block(raw, "%v", err)
			return nil
		}
	}
	if adopted(binding, id) {
		if !slices.ContainsFunc(found.Replies, func(r replysecret.Reply) bool { return r.ID == id && equality.Semantic.DeepEqual(r.Inherited, in) }) {
			p.block(raw, "Chandler's binding of this name has adopted the id without the Secret, and would rewrite that; delete it under the deletionPolicy Retain")
		}
		return nil
	}
	others := slices.Clone(found.Retained)
	for _, r := range found.Replies {
		others = append(others, r.ID)
	}
	slices.Sort(others)
	if others = slices.DeleteFunc(slices.Compact(others), func(other string) bool { return other == id }); len(others) > 0 || want.Type != replysecret.Type {
		p.block(raw, "Secret %q is in the way, with %s; if you no longer need it: kubectl delete secret %s -n %s",
			name, cmp.Or(strings.Join(others, ", "), "content that is not Chandler's"), name, binding.Namespace)
		return nil
	}
	content := replysecret.Content{Replies: found.Replies, Retained: []string{id}}
	if in != nil {
		content.Replies = []replysecret.Reply{reply}
	}
	ownership.Mark(binding, want)
	if want.Data, err = content.Encode(); err == nil && !equality.Semantic.DeepEqual(stored, want) {
		p.replySecrets = append(p.replySecrets, write{want, raw})
	}
	return err
}

// detach returns a copy of a Secret with no old owner, marked as its new binding's if it has one. It returns nil if the
// Secret needs no change.
func (p *Plan) detach(secret *corev1.Secret) *corev1.Secret {
	want := secret.DeepCopy()
	want.OwnerReferences = slices.DeleteFunc(want.OwnerReferences, isOld)
	if binding := p.secretOwners[client.ObjectKeyFromObject(secret)]; binding != nil {
		ownership.Mark(binding, want)
	}
	if equality.Semantic.DeepEqual(secret, want) {
		return nil
	}
	return want
}
