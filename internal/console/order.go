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
	"github.com/chandler-catalog/chandler/internal/actions/forms"
)

// A formView is a page that orders, binds or changes.
type formView struct {
	layoutData
	Form *form
	// Class and Plan are what the form is about. Either may be nil.
	Class *class
	Plan  *actions.PlanInfo

	Name, NameError string
	Protect, Retain bool
	// Secret and Format are the name and the format of a binding's Secret.
	Secret, Format string
	// Plans are those that an instance can move to. Version identifies the spec that the page was shown for.
	Plans   []planChoice
	Version string

	Back string
	// Failure is an error that belongs to no field.
	Failure string
	YAML    string
	Caveats []string
}

type planChoice struct {
	link
	Price    string
	InEffect bool
}

// showForm shows a form again, with err, if any, beside the fields that it concerns.
func (s *Server) showForm(req request, page *formView, err error) error {
	if invalid, ok := errors.AsType[forms.ParametersError](err); ok {
		page.Form.attachErrors(invalid)
	} else if apierrors.IsAlreadyExists(err) {
		page.NameError = fmt.Sprintf("The name %s is taken in namespace %s", page.Name, req.namespace)
	} else if err != nil && page.Form.JSONError == "" {
		page.Failure = sentence(err.Error())
	}
	return s.show(req, page)
}

// submit writes a draft, and keeps its caveats for the next page.
func (s *Server) submit(req request, d *actions.Draft) error {
	err := s.client.Submit(req.Context(), d)
	if err == nil {
		s.warnings.Store(&d.Caveats)
	}
	return err
}

// create drafts the object of a posted form, and then submits it or shows its manifest.
func (s *Server) create(req request, page *formView, draft func(name string) (*actions.Draft, error), next func(actions.Ref) error) error {
	page.Form.read(req.PostForm)
	page.Name = strings.TrimSpace(req.PostFormValue("name"))
	name := page.Name
	if err := actions.CheckName(name); err != nil {
		if page.NameError = err.Error(); name == "" {
			page.NameError = "Name is required"
		}
		name = "unnamed" // Use a valid name, so that errors in the parameters show too.
	}
	d, err := draft(name)
	if err != nil || page.NameError != "" {
		return s.showForm(req, page, err)
	}
	if page.Caveats = d.Caveats; req.PostFormValue("do") == "yaml" {
		page.YAML, err = d.Manifest()
		return s.showForm(req, page, err)
	}
	if err := s.submit(req, d); err != nil {
		return s.showForm(req, page, err)
	}
	return next(d.Ref)
}

func (s *Server) order(req request) error {
	m, c, err := s.findClass(req)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(c.Plans, func(p actions.PlanInfo) bool { return p.Object.Name == req.PathValue("plan") })
	if i < 0 {
		return notFoundError("this plan is not on offer to namespace " + req.namespace)
	}
	page := &formView{
		layoutData: s.layout(req, "order", "Order "+c.Title, link{Label: "Marketplace", Href: s.pagePath(req.namespace, "marketplace")}, link{Label: c.Title, Href: c.Href}),
		Class:      &c, Plan: &c.Plans[i], Form: newForm(c.Plans[i].Form(), nil), Back: c.Href,
		Protect: req.PostFormValue("protect") != "", Retain: req.PostFormValue("retain") != "",
	}
	if !req.posted() {
		page.Caveats = s.client.CreationCaveats(req.Context(), actions.Instance, req.namespace)
		return s.show(req, page)
	}
	return s.create(req, page, func(name string) (*actions.Draft, error) {
		order := actions.Order{Name: name, Class: c.ClassInfo, Plan: *page.Plan, Input: page.Form.input(), DeletionProtection: page.Protect}
		if page.Retain {
			order.DeletionPolicy = v1.DeletionPolicyRetain
		}
		return s.client.DraftOrder(req.Context(), m, order)
	}, func(ref actions.Ref) error { return s.redirect(req, s.pageOf(ref), ordered) })
}

func (s *Server) bind(req request) error {
	instance := req.ref(actions.Instance)
	bindRequest := actions.BindRequest{Namespace: req.namespace, Instance: v1.Reference{Name: instance.Name}}
	plan, err := s.client.BindPlan(req.Context(), bindRequest)
	if err != nil {
		return err
	}
	var schema string
	if plan != nil {
		schema = plan.Spec.Schemas.Bind
	}
	page := &formView{
		layoutData: s.layout(req, "bind", "Bind to "+instance.Name, s.trailTo(instance)...), Form: newForm(forms.FromSchema(schema), nil),
		Name: instance.Name, Secret: strings.TrimSpace(req.PostFormValue("secret")), Format: req.PostFormValue("format"), Back: s.pageOf(instance),
	}
	if !req.posted() {
		// Report at once what no input can fix, such as a plan that gives no credentials.
		_, err := s.client.DraftBinding(req.Context(), bindRequest)
		if _, fixable := errors.AsType[forms.ParametersError](err); err != nil && !fixable {
			return err
		}
		page.Caveats = s.client.CreationCaveats(req.Context(), actions.Binding, req.namespace)
		return s.show(req, page)
	}
	return s.create(req, page, func(name string) (*actions.Draft, error) {
		bindRequest.Name, bindRequest.Input, bindRequest.Secret = name, page.Form.input(), v1.BindingSecret{Name: page.Secret, Format: v1.SecretFormat(page.Format)}
		return s.client.DraftBinding(req.Context(), bindRequest)
	}, func(actions.Ref) error { return s.redirect(req, page.Back, bound) })
}

// versionOf identifies the specs that a page was shown for, so that a change in the meantime is noticed.
func versionOf(objects ...client.Object) (version string) {
	for _, obj := range objects {
		version += fmt.Sprintf("%s/%d ", obj.GetUID(), obj.GetGeneration())
	}
	return version
}

const changedMeanwhile = "This changed while the page was open, so nothing was done. Look it over, and try again."

func (s *Server) change(req request) error {
	ref := req.ref(actions.Instance)
	e, err := s.client.Edit(req.Context(), ref, req.URL.Query().Get("plan"))
	if err != nil {
		return err
	}
	page := &formView{
		layoutData: s.layout(req, "change", "Change "+ref.Name, s.trailTo(ref)...), Form: newForm(e.Form(), e.Value),
		Version: versionOf(e.Instance), Protect: e.Instance.Spec.DeletionProtection, Back: s.pageOf(ref),
	}
	if e.Class.Object != nil {
		page.Class = new(s.classOf(req, e.Class))
	}
	if e.Target != nil {
		page.Plan = new(actions.DescribePlan(e.Target))
	}
	for _, plan := range e.Class.Plans {
		page.Plans = append(page.Plans, planChoice{link{plan.Title(), req.withQuery("plan", cmp.Or(plan.ID, plan.Name)), plan.Object == e.Target}, plan.Price(), plan.Object == e.Current})
	}
	if !req.posted() {
		return s.show(req, page)
	}
	if req.PostFormValue("version") != page.Version {
		page.Failure = changedMeanwhile
		return s.show(req, page)
	}
	page.Form.read(req.PostForm)
	page.Protect = req.PostFormValue("protect") != ""
	change := page.Form.change(e)
	change.DeletionProtection = &page.Protect
	d, err := s.client.DraftChange(req.Context(), e, change)
	if err != nil {
		return s.showForm(req, page, err)
	}
	if d.Unchanged() {
		return s.redirect(req, page.Back, unchanged)
	}
	if err := s.submit(req, d); err != nil {
		return s.showForm(req, page, err)
	}
	return s.redirect(req, page.Back, changed)
}
