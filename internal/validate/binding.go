package validate

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/credentials"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/rules"
)

func (c *checker) checkBindings(ctx context.Context) error {
	writers := map[scopedName]*object{}
	for _, o := range c.bindings {
		secret := scopedName{o.Overlay, types.NamespacedName{Namespace: o.Namespace, Name: naming.SecretNameOf(o.value)}}
		if other := writers[secret]; other != nil && other.Name != o.Name {
			o.fail(spec("secret", "name"), "binding %s, at %s, has the Secret %s already; set spec.secret.name", other.Name, other.Where(), secret.Name)
		}
		writers[secret] = o.object
		for key, template := range o.value.Spec.Secret.Template {
			if err := credentials.Check(map[string]v1.SecretTemplate{key: template}); err != nil {
				o.fail(spec("secret", "template", key), "%v", err)
			}
		}
		if err := c.checkBinding(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkBinding(ctx context.Context, o typed[v1.ServiceBinding]) error {
	want, name := o.value.Spec, naming.InstanceOf(o.value)
	params, merged := merge(o.object, want.Parameters, want.ParametersFrom)
	if problem := rules.CheckBindingAdoption(o.value); problem != nil {
		o.fail(spec("externalID"), "%s", problem.Message)
	}
	found, err := c.serviceOf(ctx, o.object, name)
	switch {
	case err != nil || found.instance == nil:
		return err
	case !rules.SharedWith(found.instance, o.Namespace):
		o.fail(spec("instanceRef"), "instance %s is not shared with namespace %s; name that in its spec.shareWith", name, o.Namespace)
	case found.plan != nil && want.ExternalID == "":
		if problem := rules.CheckBindable(found.plan); problem != nil {
			o.fail(spec("instanceRef"), "%s", problem.Message)
		} else if merged {
			params.checkCreate(found.plan, found.plan.Spec.Schemas.Bind)
		}
	}
	return nil
}

// serviceOf finds a binding's instance among the manifests, or else in the cluster. It reports one that is in neither.
func (c *checker) serviceOf(ctx context.Context, binding *object, name types.NamespacedName) (service, error) {
	if found, ok := c.services[scopedName{binding.Overlay, name}]; ok {
		return found, nil
	}
	if found, ok := c.services[scopedName{anyOverlay, name}]; ok || c.declared[instanceKind][name] != nil {
		return found, nil
	}
	existing, known, err := c.readInstance(ctx, name)
	if err != nil {
		return service{}, err
	}
	if existing != nil {
		listing, err := c.listing(ctx, name.Namespace)
		_, plan := actions.EntriesOf(listing, existing)
		c.services[scopedName{anyOverlay, name}] = service{existing, plan}
		return service{existing, plan}, err
	}
	var names []string
	for declared := range c.declared[instanceKind] {
		if declared.Namespace == name.Namespace {
			names = append(names, declared.Name)
		}
	}
	severity, where := actions.Warning, "not in these files, so the binding's parameters are not checked"
	if known {
		severity, where = actions.Error, "neither in these files nor in the cluster"
	}
	binding.addFinding(severity, spec("instanceRef", "name"), "instance %s is %s%s", name, where, strings.TrimSuffix(catalog.Suggestion(name.Name, names), "."))
	return service{}, nil
}
