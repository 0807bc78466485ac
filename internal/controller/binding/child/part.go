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

// errNoChange is returned by a plan that must leave the objects as they are. Another part reports the reason.
var errNoChange = errors.New("left alone")

// A planFunc returns a part's desired objects. The binding's other objects of the kind are deleted.
type planFunc func(context.Context, *part) ([]*object, error)

// A readSource is where a part's objects were read from. They come from the cache until there is something to change.
type readSource int

const (
	notRead readSource = iota
	fromCache
	fromAPIServer
)

// A part is the control function for one kind in spec.expose. It works on unstructured objects,
// so that the fields that others own, and those of a newer Kubernetes, are kept.
type part struct {
	owner Owner
	watch *kindWatch
	// enabled is set if spec.expose asks for the part.
	enabled bool
	plan    planFunc

	// name is the name of the object that messages refer to.
	name string
	// found holds the objects that have the binding's label or are listed in its status.
	found             []*object
	source            readSource
	toWrite, toDelete []*object
}

func (p *part) api() dynamic.ResourceInterface {
	return p.watch.api.Namespace(p.owner.Binding.Namespace)
}

// Describe implements control.Function.
func (p *part) Describe() string {
	if p.name == "" {
		return "the " + p.watch.kind
	}
	return fmt.Sprintf("%s %q", p.watch.kind, p.name)
}

func (p *part) inStatus() []v1.ExposedObject {
	return slices.DeleteFunc(slices.Clone(p.owner.Binding.Status.Exposed), func(r v1.ExposedObject) bool { return r.Kind != p.watch.kind })
}

// owns reports whether an object is the binding's, and not one that merely has its label.
func (p *part) owns(obj *object) bool {
	return ownership.Owns(p.owner.Binding, obj) || slices.ContainsFunc(p.owner.Binding.Status.Exposed, func(r v1.ExposedObject) bool { return r.UID == obj.GetUID() })
}

// hasObjects reports whether the status or the cache shows that the binding has an object of the kind.
func (p *part) hasObjects() bool {
	cached, _ := p.watch.cached(p.owner) // If the kind is not watched, the status alone decides.
	return len(p.inStatus()) > 0 || slices.ContainsFunc(cached, p.owns)
}

// statusEntries returns what status.exposed should list for the kind.
func (p *part) statusEntries() []v1.ExposedObject {
	if p.source == notRead {
		return p.inStatus()
	}
	var entries []v1.ExposedObject
	for _, obj := range p.found {
		if p.owns(obj) {
			entries = append(entries, v1.ExposedObject{Kind: p.watch.kind, Name: obj.GetName(), UID: obj.GetUID()})
		}
	}
	slices.SortFunc(entries, func(a, b v1.ExposedObject) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

func (p *part) find(name string) *object {
	if at := slices.IndexFunc(p.found, func(obj *object) bool { return obj.GetName() == name }); at >= 0 {
		return p.found[at]
	}
	return nil
}

// setFound replaces the object of that name in found, or removes it if obj is nil.
func (p *part) setFound(name string, obj *object) {
	p.found = slices.DeleteFunc(p.found, func(old *object) bool { return old.GetName() == name })
	if obj != nil {
		p.found = append(p.found, obj)
	}
}

// readFromAPIServer fills found from the API server. A kind that is not installed has no objects. Anyone can put the label
// on any number of large objects, so a large one is read only if the status or the plan names it.
func (p *part) readFromAPIServer(ctx context.Context) error {
	page := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return p.api().List(ctx, opts)
	}
	list, err := kube.ListInPages(ctx, page, metav1.ListOptions{LabelSelector: ownership.Label + "=" + ownership.LabelValue(p.owner.Binding)}, kube.Trim)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	p.found, p.source = nil, notRead
	if err == nil {
		for _, obj := range list.(*unstructured.UnstructuredList).Items {
			if !kube.Trimmed(&obj) {
				p.found = append(p.found, &obj)
			}
		}
	}
	for _, r := range p.inStatus() {
		if p.find(r.Name) != nil {
			continue
		}
		if _, err := p.get(ctx, r.Name); err != nil {
			return err
		}
	}
	p.source = fromAPIServer
	return nil
}

// get reads one whole object within the memory budget, or returns nil if it does not exist. It adds an object that the
// binding owns to found.
func (p *part) get(ctx context.Context, name string) (*object, error) {
	obj, err := p.api().Get(ctx, name, metav1.GetOptions{})
	if err == nil && memlimit.SizeOf(obj) > memlimit.Large {
		err = limits.Reserve(ctx)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if p.owns(obj) {
		p.setFound(name, obj)
	}
	return obj, nil
}

// Sense implements control.Function.
func (p *part) Sense(ctx context.Context) error {
	if p.source == fromAPIServer {
		return p.diff(ctx)
	}
	cached, err := p.watch.cached(p.owner)
	if err != nil {
		return p.watchError(err)
	}
	p.found, p.source = slices.DeleteFunc(cached, func(obj *object) bool { return kube.Trimmed(obj) }), notRead
	cacheHasAll := !slices.ContainsFunc(p.inStatus(), func(r v1.ExposedObject) bool {
		obj := p.find(r.Name)
		return obj == nil || obj.GetUID() != r.UID
	})
	if cacheHasAll {
		p.source = fromCache
		if err := p.diff(ctx); err != nil || !p.Compare() {
			return err
		}
	}
	if err := p.readFromAPIServer(ctx); err != nil {
		return stallIfRefused(err)
	}
	return p.diff(ctx)
}

func (p *part) watchError(err error) error {
	resource := p.watch.resource.GroupResource()
	switch {
	case apierrors.IsNotFound(err):
		p.found, p.source = nil, fromCache
		return exposeError(condition.Stall(condition.TypeNotInstalled, "the cluster has no type %s; install it, or remove this part from spec.expose", resource))
	case apierrors.IsForbidden(err):
		return exposeError(condition.Stall(condition.ExposeRefused,
			"the controller may not list and watch %s; an operator must grant that, or remove this part from spec.expose", resource))
	}
	return exposeError(condition.Wait(condition.Exposing, "waiting for a watch on %s: %v", resource, err))
}

// stallIfRefused turns an API error that a quick retry would not fix into a stalled [ExposeError].
func stallIfRefused(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return polledError(condition.Stall(condition.ExposeRefused, "%v; remove the cause, or change spec.expose", err))
	}
	return err
}

// diff compares the plan with the objects that were found, and sets toWrite and toDelete.
func (p *part) diff(ctx context.Context) error {
	p.toWrite, p.toDelete = nil, nil
	wanted, err := p.plan(ctx, p)
	if errors.Is(err, errNoChange) {
		return nil
	} else if err != nil {
		return err
	}
	for _, obj := range wanted {
		if has := p.find(obj.GetName()); has == nil || !reflect.DeepEqual(has.Object, obj.Object) {
			p.toWrite = append(p.toWrite, obj)
		}
	}
	for _, obj := range p.found {
		if p.owns(obj) && !terminating(obj) && !slices.ContainsFunc(wanted, func(w *object) bool { return w.GetName() == obj.GetName() }) {
			p.toDelete = append(p.toDelete, obj)
		}
	}
	return nil
}

func terminating(obj *object) bool { return obj.GetDeletionTimestamp() != nil }

// prepare returns a copy of the named object, or a new one, marked as the binding's for the plan to fill in. If the name is
// taken by someone else, the error ends with remedy.
func (p *part) prepare(ctx context.Context, name, remedy string) (*object, error) {
	p.name = name
	obj := p.find(name)
	if obj == nil && p.source == fromAPIServer {
		var err error
		if obj, err = p.get(ctx, name); err != nil {
			return nil, stallIfRefused(err)
		}
	}
	switch {
	case obj == nil:
		obj = &object{}
		obj.SetGroupVersionKind(p.watch.resource.GroupVersion().WithKind(p.watch.kind))
		obj.SetNamespace(p.owner.Binding.Namespace)
		obj.SetName(name)
	case terminating(obj):
		return nil, polledError(condition.Wait(condition.CleaningUp, "it is being deleted, and is made again once it is gone; if it stays, look at its finalizers"))
	case !p.owns(obj) && !p.adoptable(obj):
		if other, ok := ownership.OwnerOf(obj); ok {
			return nil, polledError(condition.Stall(condition.ExposeConflict, "it belongs to binding %q; %s", other.Name, remedy))
		}
		return nil, polledError(condition.Stall(condition.ExposeConflict, "it exists and is not Chandler's; delete it, or %s", remedy))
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

// prepareSingle is prepare for a kind of which a binding has one object. An existing object keeps its name.
func (p *part) prepareSingle(ctx context.Context, name string) (*object, error) {
	if entries := p.statusEntries(); len(entries) > 0 {
		name = entries[0].Name
	}
	return p.prepare(ctx, name, "choose another name in spec.expose.service.name")
}

// Compare implements control.Function.
func (p *part) Compare() bool { return len(p.toWrite)+len(p.toDelete) > 0 }

// Respond implements control.Function.
func (p *part) Respond(ctx context.Context) error {
	for _, obj := range p.toWrite {
		var err error
		if obj.GetUID() == "" {
			obj, err = p.api().Create(ctx, obj, metav1.CreateOptions{})
		} else {
			obj, err = p.api().Update(ctx, obj, metav1.UpdateOptions{})
		}
		if err != nil {
			return stallIfRefused(err)
		}
		p.setFound(obj.GetName(), obj)
	}
	return stallIfRefused(p.remove(ctx, p.toDelete))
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
		p.setFound(obj.GetName(), left)
	}
	return nil
}

// ownedObjects returns the binding's objects. Unless there can be none, it reads them from the API server, because the cache
// may not have seen a new one yet.
func (p *part) ownedObjects(ctx context.Context) ([]*object, error) {
	known := p.hasObjects()
	if !known && !p.enabled {
		return nil, nil
	}
	if err := p.readFromAPIServer(ctx); apierrors.IsForbidden(err) && !known {
		return nil, nil // Chandler creates no objects of a kind that it cannot list.
	} else if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(p.found), func(obj *object) bool { return !p.owns(obj) }), nil
}

// Cleanup implements control.Function.
func (p *part) Cleanup(ctx context.Context) (bool, error) {
	objects, err := p.ownedObjects(ctx)
	if err != nil || len(objects) == 0 {
		return err == nil, err
	}
	p.name = objects[0].GetName()
	if err := p.remove(ctx, slices.DeleteFunc(objects, terminating)); err != nil {
		return false, err
	}
	left := p.statusEntries()
	if len(left) > 0 {
		p.name = left[0].Name
	}
	return len(left) == 0, nil
}

func (p *part) disown(ctx context.Context) error {
	objects, err := p.ownedObjects(ctx)
	for _, obj := range objects {
		if hasBindingRef(obj) {
			obj.SetOwnerReferences(withoutBindingRefs(obj))
			_, failure := p.api().Update(ctx, obj, metav1.UpdateOptions{})
			err = errors.Join(err, client.IgnoreNotFound(failure))
		}
	}
	if err != nil {
		return fmt.Errorf("retaining %s: %w", p.Describe(), err)
	}
	return nil
}
