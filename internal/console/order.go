package console

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
)

// A formView is a page that orders, binds or changes.
type formView struct {
	frame
	Form *form
	// Class and Plan are what the form is about. Either may be nil.
	Class *class
	Plan  *actions.PlanOffer

	Name, NameError string
	Protect, Retain bool
	// Secret and Format shape a binding's Secret.
	Secret, Format string
	// Plans are those that an instance can move to, and Version is the instance as it was shown.
	Plans   []planChoice
	Version string

	Back string
	// Failure is a refusal that belongs to no field.
	Failure string
	YAML    string
	Caveats []string
}

type planChoice struct {
	link
	Price    string
	InEffect bool
}

// refuse shows a form again, with the reasons why it was not taken.
func (s *Server) refuse(v visit, page *formView, err error) error {
	if faults, ok := errors.AsType[actions.ParametersError](err); ok {
		page.Form.blame(faults)
	} else if apierrors.IsAlreadyExists(err) {
		page.NameError = fmt.Sprintf("The name %s is taken in namespace %s", page.Name, v.namespace)
	} else if err != nil && page.Form.JSONError == "" {
		page.Failure = sentence(err.Error())
	}
	return s.show(v, page)
}

// submit writes a draft, and keeps its caveats for the next page.
func (s *Server) submit(v visit, d *actions.Draft) error {
	err := s.client.Submit(v.Context(), d)
	if err == nil {
		s.warnings.Store(&d.Caveats)
	}
	return err
}

// create drafts the object of a posted form, and then submits it or shows its manifest.
func (s *Server) create(v visit, page *formView, draft func(name string) (*actions.Draft, error), next func(actions.Ref) error) error {
	page.Form.read(v.PostForm)
	page.Name = strings.TrimSpace(v.PostFormValue("name"))
	name := page.Name
	if err := actions.NameFault(name); err != nil {
		if page.NameError = err.Error(); name == "" {
			page.NameError = "Name is required"
		}
		name = "unnamed" // So that the faults of the parameters show too.
	}
	d, err := draft(name)
	if err != nil || page.NameError != "" {
		return s.refuse(v, page, err)
	}
	if page.Caveats = d.Caveats; v.PostFormValue("do") == "yaml" {
		page.YAML, err = d.Manifest()
		return s.refuse(v, page, err)
	}
	if err := s.submit(v, d); err != nil {
		return s.refuse(v, page, err)
	}
	return next(d.Ref)
}

func (s *Server) order(v visit) error {
	m, c, err := s.findClass(v)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(c.Plans, func(p actions.PlanOffer) bool { return p.Object.Name == v.PathValue("plan") })
	if i < 0 {
		return absentError("this plan is not on offer to namespace " + v.namespace)
	}
	page := &formView{
		frame: s.frame(v, "order", "Order "+c.Title, link{Label: "Marketplace", Href: s.at(v.namespace, "marketplace")}, link{Label: c.Title, Href: c.Href}),
		Class: &c, Plan: &c.Plans[i], Form: newForm(c.Plans[i].Form(), nil), Back: c.Href,
		Protect: v.PostFormValue("protect") != "", Retain: v.PostFormValue("retain") != "",
	}
	if !v.posted() {
		page.Caveats = s.client.CreationCaveats(v.Context(), actions.Instance, v.namespace)
		return s.show(v, page)
	}
	return s.create(v, page, func(name string) (*actions.Draft, error) {
		order := actions.Order{Name: name, Class: c.ClassOffer, Plan: *page.Plan, Input: page.Form.input(), DeletionProtection: page.Protect}
		if page.Retain {
			order.DeletionPolicy = v1.DeletionPolicyRetain
		}
		return s.client.DraftOrder(v.Context(), m, order)
	}, func(ref actions.Ref) error { return s.redirect(v, s.pageOf(ref), ordered) })
}

func (s *Server) bind(v visit) error {
	instance := v.ref(actions.Instance)
	req := actions.BindRequest{Namespace: v.namespace, Instance: v1.Reference{Name: instance.Name}}
	plan, err := s.client.BindPlan(v.Context(), req)
	if err != nil {
		return err
	}
	var schema string
	if plan != nil {
		schema = plan.Spec.Schemas.Bind
	}
	page := &formView{
		frame: s.frame(v, "bind", "Bind to "+instance.Name, s.trailTo(instance)...), Form: newForm(actions.FormOf(schema), nil),
		Name: instance.Name, Secret: strings.TrimSpace(v.PostFormValue("secret")), Format: v.PostFormValue("format"), Back: s.pageOf(instance),
	}
	if !v.posted() {
		// What no entry can mend, such as a plan that gives no credentials, is said at once.
		_, err := s.client.DraftBinding(v.Context(), req)
		if _, mendable := errors.AsType[actions.ParametersError](err); err != nil && !mendable {
			return err
		}
		page.Caveats = s.client.CreationCaveats(v.Context(), actions.Binding, v.namespace)
		return s.show(v, page)
	}
	return s.create(v, page, func(name string) (*actions.Draft, error) {
		req.Name, req.Input, req.Secret = name, page.Form.input(), v1.BindingSecret{Name: page.Secret, Format: v1.SecretFormat(page.Format)}
		return s.client.DraftBinding(v.Context(), req)
	}, func(actions.Ref) error { return s.redirect(v, page.Back, bound) })
}

// versionOf identifies the specs that a person decides on.
func versionOf(objects ...client.Object) (version string) {
	for _, obj := range objects {
		version += fmt.Sprintf("%s/%d ", obj.GetUID(), obj.GetGeneration())
	}
	return version
}

const changedMeanwhile = "This changed while the page was open, so nothing was done. Look it over, and try again."

func (s *Server) change(v visit) error {
	ref := v.ref(actions.Instance)
	e, err := s.client.Edit(v.Context(), ref, v.URL.Query().Get("plan"))
	if err != nil {
		return err
	}
	page := &formView{
		frame: s.frame(v, "change", "Change "+ref.Name, s.trailTo(ref)...), Form: newForm(e.Form(), e.Value),
		Version: versionOf(e.Instance), Protect: e.Instance.Spec.DeletionProtection, Back: s.pageOf(ref),
	}
	if e.Class.Object != nil {
		page.Class = new(s.classOf(v, e.Class))
	}
	if e.Target != nil {
		page.Plan = new(actions.DescribePlan(e.Target))
	}
	for _, plan := range e.Class.Plans {
		page.Plans = append(page.Plans, planChoice{link{plan.Title(), v.withQuery("plan", cmp.Or(plan.ID, plan.Name)), plan.Object == e.Target}, plan.Price(), plan.Object == e.Current})
	}
	if !v.posted() {
		return s.show(v, page)
	}
	if v.PostFormValue("version") != page.Version {
		page.Failure = changedMeanwhile
		return s.show(v, page)
	}
	page.Form.read(v.PostForm)
	page.Protect = v.PostFormValue("protect") != ""
	change := page.Form.change(e)
	change.DeletionProtection = &page.Protect
	d, err := s.client.DraftChange(v.Context(), e, change)
	if err != nil {
		return s.refuse(v, page, err)
	}
	if d.Unchanged() {
		return s.redirect(v, page.Back, unchanged)
	}
	if err := s.submit(v, d); err != nil {
		return s.refuse(v, page, err)
	}
	return s.redirect(v, page.Back, changed)
}
