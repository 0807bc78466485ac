package console

import (
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/naming"
)

// instanceOf returns an instance itself, or the one that a binding names.
func instanceOf(obj client.Object) actions.Ref {
	if binding, ok := obj.(*v1.ServiceBinding); ok {
		to := naming.InstanceOf(binding)
		return actions.Ref{Kind: actions.Instance, Namespace: to.Namespace, Name: to.Name}
	}
	return actions.RefOf(obj)
}

// A confirmation is a page that describes what an action will do, and asks whether to continue.
type confirmation struct {
	layoutData
	Icon, Button, Back string
	Consequences       []string
	// Version identifies the objects that the consequences were computed from.
	Version string
	// Name, if it is set, must be typed.
	Name, Typed, NameError string
	Failure                string
}

func (s *Server) confirmation(req request, obj client.Object, title string) confirmation {
	instance := instanceOf(obj)
	return confirmation{layoutData: s.layout(req, "confirm", title, s.trailTo(instance)...), Back: s.pageOf(instance), Version: versionOf(obj)}
}

// confirm shows a confirmation page. It calls act once the page is posted with the current version and the right name.
func (s *Server) confirm(req request, page confirmation, act func() error, next string, done outcome) error {
	switch page.Typed = strings.TrimSpace(req.PostFormValue("name")); {
	case !req.posted():
	case req.PostFormValue("version") != page.Version:
		page.Failure, page.Typed = changedMeanwhile, ""
	case page.Typed != page.Name:
		page.NameError = "That is not its name"
	default:
		err := act()
		if err == nil {
			return s.redirect(req, next, done)
		}
		page.Failure = sentence(err.Error())
	}
	return s.show(req, page)
}

func (s *Server) delete(kind actions.Kind) handler {
	return func(req request) error {
		d, err := s.client.PlanDeletion(req.Context(), req.ref(kind))
		if err != nil {
			return err
		}
		page := s.confirmation(req, d.Object, fmt.Sprintf("Delete %s %s?", kind, d.Ref.Name))
		page.Icon, page.Name, page.Button = "trash", d.Ref.Name, "Delete "+string(kind)
		page.Consequences = []string{"This " + d.Consequence() + "."}
		var blockers []actions.Deletion
		for _, ref := range d.Blockers {
			blocker, err := s.client.PlanDeletion(req.Context(), ref)
			if err != nil {
				return err
			}
			blockers, page.Version = append(blockers, blocker), page.Version+versionOf(blocker.Object)
			page.Consequences = append(page.Consequences, "It also "+blocker.Consequence()+".")
		}
		if len(blockers) > 0 {
			page.Button += " and " + count(len(blockers), "binding")
		}
		next := page.Back
		if kind == actions.Instance {
			next = s.pagePath(req.namespace, "instances")
		}
		return s.confirm(req, page, func() error {
			for _, each := range append(blockers, d) {
				if err := s.client.Delete(req.Context(), each); err != nil {
					return err
				}
			}
			return nil
		}, next, deleting)
	}
}

func (s *Server) upgrade(req request) error {
	d, err := s.client.DraftUpgrade(req.Context(), req.ref(actions.Instance), "")
	if err != nil {
		return err
	}
	if d.Unchanged() {
		return s.redirect(req, s.pageOf(d.Ref), unchanged)
	}
	maintenance := d.Object.(*v1.ServiceInstance).Status.Maintenance
	page := s.confirmation(req, d.Object, fmt.Sprintf("Upgrade %s to %s?", d.Ref.Name, maintenance.Available))
	page.Icon, page.Button, page.Version = "upgrade", "Upgrade", page.Version+maintenance.Available
	if page.Consequences = []string{"An upgrade can mean downtime."}; maintenance.Description != "" {
		page.Consequences = append(page.Consequences, "The broker says: "+maintenance.Description)
	}
	return s.confirm(req, page, func() error { return s.submit(req, d) }, page.Back, upgrading)
}

func (s *Server) rotate(req request) error {
	ref := req.ref(actions.Binding)
	obj, err := s.client.Get(req.Context(), ref)
	if err != nil {
		return err
	}
	page := s.confirmation(req, obj, fmt.Sprintf("Rotate the credentials of %s?", ref.Name))
	page.Icon, page.Button = "rotate", "Rotate"
	page.Consequences = []string{"New credentials replace those in the Secret. The old ones keep working for the binding's overlap, and are then revoked."}
	return s.confirm(req, page, func() error { return s.client.Rotate(req.Context(), ref) }, page.Back, rotating)
}
