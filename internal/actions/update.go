package actions

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// An Editor is an instance with the catalog entries that determine how it may change.
type Editor struct {
	Instance *v1.ServiceInstance
	// Class lists the available plans. Its Object is nil if the class is not in the catalog.
	Class ClassInfo
	// Current is the plan in effect, and Target the one after the change. Either may be nil.
	Current, Target *v1.ServicePlan

	// plan is what spec.plan becomes.
	plan string
	// exists means that the broker has the service, or is creating it, so that a change is sent as an update.
	exists   bool
	defaults json.RawMessage
}

// Edit reads an instance in order to change it. plan names the plan to move to, or is empty.
func (c *Client) Edit(ctx context.Context, ref Ref, plan string) (*Editor, error) {
	instance, err := c.activeInstance(ctx, ref)
	if err != nil {
		return nil, err
	}
	m, err := c.Marketplace(ctx, ref.Namespace)
	if err != nil {
		return nil, err
	}
	rec, _ := record.Of(instance)
	e := &Editor{Instance: instance, plan: instance.Spec.Plan, defaults: rec.Defaults}
	if main := rec.Main(); main != nil {
		e.exists = main.Role == record.Current || main.Operation != nil
	}
	class, current := EntriesOf(m.listing, instance)
	e.Current, e.Target = current, current
	if class == nil {
		if plan != "" {
			return nil, fmt.Errorf("class %q of %s is not in the catalog; see: chandler describe instance %s -n %s", instance.Spec.Class, ref, ref.Name, ref.Namespace)
		}
		return e, nil
	}
	e.Class = m.describe(class)
	switch {
	case plan == "":
		// A change of plan may be under way.
		if asked, _ := m.listing.Plan(class, e.plan); asked != nil && e.plan != "" && e.plan != rec.Requested.Plan {
			e.Target = asked
		}
	case current != nil && rules.Names(plan, current.Spec.CatalogEntry):
		if e.plan != "" && e.plan != current.Spec.ID {
			e.plan = plan
		}
	default:
		if e.Target, err = m.listing.Plan(class, plan); err != nil {
			return nil, err
		}
		if e.exists && current != nil && rules.CheckPlanChange(current, plan) != nil {
			return nil, fmt.Errorf("the broker does not let an instance of plan %q change its plan; order a second instance of plan %q", current.Spec.Name, e.Target.Spec.Name)
		}
		e.plan = planRef(m.listing, class, e.Target)
	}
	if !e.exists && e.Target != nil {
		offer, _, _ := m.labels.offer(e.Target)
		e.defaults = rawOf(offer.DefaultParameters)
	}
	return e, nil
}

func (e *Editor) schemas() v1.PlanSchemas {
	if e.Target == nil {
		return v1.PlanSchemas{}
	}
	return e.Target.Spec.Schemas
}

// Form returns the parameters that can be changed: those of the update schema, and those of the
// create schema that it does not forbid.
func (e *Editor) Form() forms.Field {
	schemas := e.schemas()
	if !e.exists {
		schemas.Update = ""
	}
	form := forms.ForUpdate(schemas)
	form.Lenient = !rules.EnforcesSchemas(e.Target)
	return form
}

// Value returns the instance's inline value for a field, or nil.
func (e *Editor) Value(pointer string) json.RawMessage {
	return rawjson.Get(rawOf(e.Instance.Spec.Parameters), pointer)
}

// A Change is what to alter in an instance, besides its plan. What it leaves out stays as it is.
type Change struct {
	// Input overrides the parameters that the instance has. Objects are merged, and lists are replaced.
	Input forms.Input
	// Unset holds the pointers of parameters to remove first.
	Unset              []string
	DeletionPolicy     v1.DeletionPolicy
	DeletionProtection *bool
}

// Unchanged reports whether submitting the draft would change nothing.
func (d *Draft) Unchanged() bool {
	return d.before != nil && equality.Semantic.DeepEqual(d.before.Spec, d.Object.(*v1.ServiceInstance).Spec)
}

// DraftChange checks a change and writes nothing. Parameters that do not fit give a [forms.ParametersError].
func (c *Client) DraftChange(ctx context.Context, e *Editor, change Change) (*Draft, error) {
	instance := e.Instance.DeepCopy()
	d, spec := &Draft{Ref: RefOf(instance), Object: instance, before: e.Instance}, &instance.Spec
	if spec.Plan = e.plan; change.DeletionPolicy != "" {
		spec.DeletionPolicy = change.DeletionPolicy
	}
	if change.DeletionProtection != nil {
		spec.DeletionProtection = *change.DeletionProtection
	}
	// A version that an earlier upgrade asked for belongs to the old plan, and would stall the instance on a plan that lacks it.
	if m := spec.Maintenance; m != nil && m.Version != "" && spec.Plan != e.Instance.Spec.Plan && e.Target != nil && e.Target != e.Current {
		if offered := e.Target.Spec.Maintenance; offered == nil || offered.Version != m.Version {
			spec.Maintenance = nil
		}
	}
	form := e.Form()
	invalid, err := c.changeParameters(ctx, d, form, change)
	if err != nil {
		return nil, err
	}
	if was := e.Instance.Spec; !equality.Semantic.DeepEqual(was.Parameters, spec.Parameters) || !equality.Semantic.DeepEqual(was.ParametersFrom, spec.ParametersFrom) {
		err = forms.ByField(form, c.checkChange(ctx, e, d))
	}
	if err = invalid.Merge(err); err != nil {
		return nil, err
	}
	return d, nil
}

func (c *Client) changeParameters(ctx context.Context, d *Draft, form forms.Field, change Change) (forms.ParametersError, error) {
	spec := &d.Object.(*v1.ServiceInstance).Spec
	newPlain, newSecret, invalid, err := change.Input.Read(form)
	if err != nil {
		return nil, err
	}
	kept, at, err := c.parametersSecret(ctx, d.before)
	if err != nil {
		return nil, err
	}
	plain, secret := rawjson.Object{}, rawjson.Object{}
	if maps.Copy(plain, membersOf(spec.Parameters)); kept != nil {
		maps.Copy(secret, rawjson.ObjectOf(kept.Data[parametersKey]))
	}
	oldPlain, oldSecret := plain.JSON(), secret.JSON()
	for _, pointer := range change.Unset {
		if pointer == "" || len(plain.Take(pointer))+len(secret.Take(pointer)) == 0 {
			invalid = append(invalid, forms.FieldError{Pointer: pointer, Message: "is not set on the instance, so it cannot be removed"})
		}
	}
	for pointer, value := range newSecret.Leaves() {
		plain.Take(pointer)
		secret.Set(pointer, value)
	}
	for pointer, value := range newPlain.Leaves() {
		if secret.Take(pointer) != nil {
			secret.Set(pointer, value) // A parameter that was secret stays secret.
		} else {
			plain.Set(pointer, value)
		}
	}
	if !bytes.Equal(oldPlain, plain.JSON()) {
		spec.Parameters = extensionOf(plain)
	}
	if !bytes.Equal(oldSecret, secret.JSON()) {
		if kept != nil {
			if spec.ParametersFrom = slices.Delete(spec.ParametersFrom, at, at+1); owns(d.before, kept) {
				d.replaces = kept
			}
		}
		spec.ParametersFrom = append(spec.ParametersFrom, d.storeInSecret(secret)...)
	}
	for _, source := range change.Input.From {
		if !slices.ContainsFunc(spec.ParametersFrom, func(old v1.ParameterSource) bool { return equality.Semantic.DeepEqual(old, source) }) {
			spec.ParametersFrom = append(spec.ParametersFrom, source)
		}
	}
	return invalid, nil
}

// checkChange validates new parameters as the controller will. A change to a fixed parameter is refused only while the old
// spec is in effect, so that the user can undo an earlier edit of one.
func (c *Client) checkChange(ctx context.Context, e *Editor, d *Draft) error {
	spec, schemas := d.Object.(*v1.ServiceInstance).Spec, e.schemas()
	set, known, err := c.mergeParameters(ctx, d, spec.Parameters, spec.ParametersFrom)
	if !known {
		return err
	}
	if set, err = set.WithDefaults(e.defaults); err != nil {
		return err
	}
	if !e.exists {
		return d.judgeSchemaFaults(e.Target, catalog.CheckParameters(schemas.Create, set.JSON(), set.IsSecret))
	}
	old, known, _ := c.mergeParameters(ctx, &Draft{Ref: d.Ref}, e.Instance.Spec.Parameters, e.Instance.Spec.ParametersFrom)
	old, _ = old.WithDefaults(e.defaults) // Invalid old parameters are not in effect.
	oldInEffect := known && StateOf(e.Instance).Phase == Ready
	send, changed := rules.ParametersToUpdate(e.Target, set, func(name string) bool {
		return !oldInEffect || bytes.Equal(old.Values[name], set.Values[name])
	})
	if len(changed) == 0 {
		return d.judgeSchemaFaults(e.Target, catalog.CheckUpdateParameters(schemas.Update, send.JSON(), send.IsSecret))
	}
	var refused forms.ParametersError
	for _, name := range changed {
		refused = append(refused, forms.FieldError{Pointer: parameters.Pointer(name), Message: "is not among the parameters that can be changed once the service exists"})
	}
	return refused
}

// DraftUpgrade asks for the version that an instance's plan has now. If version is not empty, it must be that one. The
// draft is [Draft.Unchanged] if there is nothing to ask for.
func (c *Client) DraftUpgrade(ctx context.Context, ref Ref, version string) (*Draft, error) {
	before, err := c.activeInstance(ctx, ref)
	if err != nil {
		return nil, err
	}
	instance, status := before.DeepCopy(), v1.MaintenanceStatus{}
	if before.Status.Maintenance != nil {
		status = *before.Status.Maintenance
	}
	switch automatic := before.Spec.Maintenance != nil && before.Spec.Maintenance.Policy == v1.MaintenanceAutomatic; {
	case version != "" && version != status.Available && (version != status.Version || status.Available != ""):
		return nil, fmt.Errorf("version %q is not on offer to %s; see: chandler describe instance %s -n %s", version, ref, ref.Name, ref.Namespace)
	case status.Available != "" && !automatic:
		instance.Spec.Maintenance = &v1.Maintenance{Version: status.Available}
	}
	return &Draft{Ref: RefOf(instance), Object: instance, before: before}, nil
}

// InlinePointers returns the pointers of the inline values at or under a field. Unsetting these, and not the field itself,
// preserves the values that are kept in a Secret.
func (e *Editor) InlinePointers(pointer string) (pointers []string) {
	value := e.Value(pointer)
	members := rawjson.ObjectOf(value)
	if value != nil && len(members) == 0 {
		return []string{pointer}
	}
	for inner := range members.Leaves() {
		pointers = append(pointers, pointer+inner)
	}
	return pointers
}
