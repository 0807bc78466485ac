package child

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
)

// errLeaveAlone is a plan to change nothing, while another part reports why.
var errLeaveAlone = errors.New("left alone")

// A part is the control function for one kind in spec.expose. It works on unstructured objects,
// so that the fields that others own, and those of a newer Kubernetes, are kept.
type part struct {
	owner Owner
	watch *kindWatch
	// asked says that the spec asks for the part.
	asked bool
	// plan returns the objects as they should be. The binding's others of the kind are deleted.
	plan func(context.Context) ([]*object, error)

	// name is that of the object last claimed.
	name string
	// found holds the labelled and the recorded objects, once sensed. They come from the cache
	// until there is something to do, and then, as live says, from the API server.
	found        []*object
	sensed, live bool
	write, drop  []*object
}

func (p *part) api() dynamic.ResourceInterface {
	return p.watch.api.Resource(p.watch.resource).Namespace(p.owner.Binding.Namespace)
}

// Describe implements control.Function.
func (p *part) Describe() string {
	if p.name == "" {
		return "the " + p.watch.kind
	}
	return fmt.Sprintf("%s %q", p.watch.kind, p.name)
}

func (p *part) recorded() []v1.ExposedObject {
	return slices.DeleteFunc(slices.Clone(p.owner.Binding.Status.Exposed), func(r v1.ExposedObject) bool { return r.Kind != p.watch.kind })
}

// holds reports whether an object is the binding's, and not one that merely has its label.
func (p *part) holds(obj *object) bool {
	return ownership.Owns(p.owner.Binding, obj) || slices.ContainsFunc(p.owner.Binding.Status.Exposed, func(r v1.ExposedObject) bool { return r.UID == obj.GetUID() })
}

// made reports, with no request, whether the binding is known to have something of the kind.
func (p *part) made() bool {
	cached, _ := p.watch.cached(p.owner) // Without a watch, only the status can tell.
	return len(p.recorded()) > 0 || slices.ContainsFunc(cached, p.holds)
}

func (p *part) records() []v1.ExposedObject {
	if !p.sensed {
		return p.recorded()
	}
	var records []v1.ExposedObject
	for _, obj := range p.found {
		if p.holds(obj) {
			records = append(records, v1.ExposedObject{Kind: p.watch.kind, Name: obj.GetName(), UID: obj.GetUID()})
		}
	}
	slices.SortFunc(records, func(a, b v1.ExposedObject) int { return strings.Compare(a.Name, b.Name) })
	return records
}

func (p *part) find(name string) *object {
	if at := slices.IndexFunc(p.found, func(obj *object) bool { return obj.GetName() == name }); at >= 0 {
		return p.found[at]
	}
	return nil
}

// note replaces what was found under a name. A nil object is gone.
func (p *part) note(name string, obj *object) {
	p.found = slices.DeleteFunc(p.found, func(old *object) bool { return old.GetName() == name })
	if obj != nil {
		p.found = append(p.found, obj)
	}
}

// readLive finds the objects at the API server. An absent type has none. Anyone can label
// any number of large objects, so those are found only by a name that is recorded or claimed.
func (p *part) readLive(ctx context.Context) error {
	page := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return p.api().List(ctx, opts)
	}
	list, err := kube.ListInPages(ctx, page, metav1.ListOptions{LabelSelector: ownership.Label + "=" + ownership.LabelValue(p.owner.Binding)}, kube.Trim)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	p.found, p.sensed = nil, false
	if err == nil {
		items := list.(*unstructured.UnstructuredList).Items
		for i := range items {
			if !kube.Trimmed(&items[i]) {
				p.found = append(p.found, &items[i])
			}
		}
	}
	for _, r := range p.recorded() {
		if p.find(r.Name) != nil {
			continue
		}
		if obj, err := p.get(ctx, r.Name); client.IgnoreNotFound(err) != nil {
			return err
		} else if err == nil && p.holds(obj) {
			p.note(r.Name, obj)
		}
	}
	p.sensed, p.live = true, true
	return nil
}

// get reads one object whole, within the memory budget.
func (p *part) get(ctx context.Context, name string) (*object, error) {
	obj, err := p.api().Get(ctx, name, metav1.GetOptions{})
	if err == nil && memlimit.SizeOf(obj) > memlimit.Large {
		err = limits.Reserve(ctx)
	}
	return obj, err
}

// Sense implements control.Function.
func (p *part) Sense(ctx context.Context) error {
	if !p.live {
		cached, err := p.watch.cached(p.owner)
		if err != nil {
			return p.unwatched(err)
		}
		p.found = slices.DeleteFunc(cached, func(obj *object) bool { return kube.Trimmed(obj) })
		complete := !slices.ContainsFunc(p.recorded(), func(r v1.ExposedObject) bool {
			obj := p.find(r.Name)
			return obj == nil || obj.GetUID() != r.UID
		})
		if p.sensed = complete; complete {
			if err := p.decide(ctx); err != nil || !p.Compare() {
				return err
			}
		}
		if err := p.readLive(ctx); err != nil {
			return refusal(err)
		}
	}
	return p.decide(ctx)
}

func (p *part) unwatched(err error) error {
	resource := p.watch.resource.GroupResource()
	switch {
	case apierrors.IsNotFound(err):
		p.found, p.sensed = nil, true
		return shortfall(condition.Stall(condition.TypeNotInstalled, "the cluster has no type %s; install it, or take this part out of spec.expose", resource))
	case apierrors.IsForbidden(err):
		return shortfall(condition.Stall(condition.ExposeRefused,
			"the controller may not list and watch %s; an operator must grant that, or take this part out of spec.expose", resource))
	}
	return shortfall(condition.Wait(condition.Exposing, "waiting for a watch on %s: %v", resource, err))
}

// refusal turns an answer that a quick retry would not change into a stall.
func refusal(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return unwatchable(condition.Stall(condition.ExposeRefused, "%v; remove the cause, or change spec.expose", err))
	}
	return err
}

func (p *part) decide(ctx context.Context) error {
	p.write, p.drop = nil, nil
	wanted, err := p.plan(ctx)
	if errors.Is(err, errLeaveAlone) {
		return nil
	} else if err != nil {
		return err
	}
	for _, obj := range wanted {
		if has := p.find(obj.GetName()); has == nil || !reflect.DeepEqual(has.Object, obj.Object) {
			p.write = append(p.write, obj)
		}
	}
	for _, obj := range p.found {
		if p.holds(obj) && !dying(obj) && !slices.ContainsFunc(wanted, func(w *object) bool { return w.GetName() == obj.GetName() }) {
			p.drop = append(p.drop, obj)
		}
	}
	return nil
}

func dying(obj *object) bool { return obj.GetDeletionTimestamp() != nil }

// claim returns the object of a name, or a new one, marked as the binding's and ready to be shaped.
func (p *part) claim(ctx context.Context, name, wayOut string) (*object, error) {
	p.name = name
	obj := p.find(name)
	if obj == nil && p.live {
		existing, err := p.get(ctx, name)
		if client.IgnoreNotFound(err) != nil {
			return nil, refusal(err)
		}
		if obj = existing; err != nil {
			obj = nil
		} else if p.holds(obj) {
			p.note(name, obj)
		}
	}
	switch {
	case obj == nil:
		obj = &object{}
		obj.SetGroupVersionKind(p.watch.resource.GroupVersion().WithKind(p.watch.kind))
		obj.SetNamespace(p.owner.Binding.Namespace)
		obj.SetName(name)
	case dying(obj):
		return nil, unwatchable(condition.Wait(condition.CleaningUp, "it is being deleted, and is made again once it is gone; if it stays, look at its finalizers"))
	case !p.holds(obj) && !p.adoptable(obj):
		if other, ok := ownership.OwnerOf(obj); ok {
			return nil, unwatchable(condition.Stall(condition.ExposeConflict, "it belongs to binding %q; %s", other.Name, wayOut))
		}
		return nil, unwatchable(condition.Stall(condition.ExposeConflict, "it exists and is not Chandler's; delete it, or %s", wayOut))
	default:
		obj = obj.DeepCopy()
	}
	p.owner.Own(obj)
	if len(obj.GetOwnerReferences()) == 0 {
		obj.SetOwnerReferences(nil) // The API server stores no empty list.
	}
	return obj, nil
}

// adoptable reports whether an object has the binding's label and no owner.
func (p *part) adoptable(obj *object) bool {
	_, owned := ownership.OwnerOf(obj)
	return !owned && obj.GetLabels()[ownership.Label] == ownership.LabelValue(p.owner.Binding)
}

// claimSole claims the binding's one object of the kind, under the name that it has, if it has one.
func (p *part) claimSole(ctx context.Context, name string) (*object, error) {
	if records := p.records(); len(records) > 0 {
		name = records[0].Name
	}
	return p.claim(ctx, name, "choose another name in spec.expose.service.name")
}

// Compare implements control.Function.
func (p *part) Compare() bool { return len(p.write)+len(p.drop) > 0 }

// Respond implements control.Function.
func (p *part) Respond(ctx context.Context) error {
	for _, obj := range p.write {
		var err error
		if obj.GetUID() == "" {
			obj, err = p.api().Create(ctx, obj, metav1.CreateOptions{})
		} else {
			obj, err = p.api().Update(ctx, obj, metav1.UpdateOptions{})
		}
		if err != nil {
			return refusal(err)
		}
		p.note(obj.GetName(), obj)
	}
	return refusal(p.remove(ctx, p.drop))
}

func (p *part) remove(ctx context.Context, objects []*object) error {
	for _, obj := range objects {
		// The version makes sure that the finalizers are still those that were read.
		preconditions := &metav1.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())}
		err := p.api().Delete(ctx, obj.GetName(), metav1.DeleteOptions{Preconditions: preconditions})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		var left *object
		if err == nil && len(obj.GetFinalizers()) > 0 {
			left = obj.DeepCopy()
			left.SetDeletionTimestamp(new(metav1.Now()))
		}
		p.note(obj.GetName(), left)
	}
	return nil
}

// held returns the binding's objects, from the API server if there can be any: one that the cache
// has yet to see would be left behind.
func (p *part) held(ctx context.Context) ([]*object, error) {
	made := p.made()
	if !made && !p.asked {
		return nil, nil
	}
	if err := p.readLive(ctx); apierrors.IsForbidden(err) && !made {
		return nil, nil // Nothing is made of a kind that cannot be listed.
	} else if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(p.found), func(obj *object) bool { return !p.holds(obj) }), nil
}

// Cleanup implements control.Function.
func (p *part) Cleanup(ctx context.Context) (bool, error) {
	objects, err := p.held(ctx)
	if err != nil || len(objects) == 0 {
		return err == nil, err
	}
	p.name = objects[0].GetName()
	if err := p.remove(ctx, slices.DeleteFunc(objects, dying)); err != nil {
		return false, err
	}
	left := p.records()
	if len(left) > 0 {
		p.name = left[0].Name
	}
	return len(left) == 0, nil
}

func (p *part) disown(ctx context.Context) error {
	objects, err := p.held(ctx)
	for _, obj := range objects {
		if refs := withoutBindings(obj.GetOwnerReferences()); len(refs) < len(obj.GetOwnerReferences()) {
			obj.SetOwnerReferences(refs)
			_, failure := p.api().Update(ctx, obj, metav1.UpdateOptions{})
			err = errors.Join(err, client.IgnoreNotFound(failure))
		}
	}
	if err != nil {
		return fmt.Errorf("retaining %s: %w", p.Describe(), err)
	}
	return nil
}
