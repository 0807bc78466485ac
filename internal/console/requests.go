package console

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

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

// A confirmation is a page that says what a request will do, before it is made.
type confirmation struct {
	frame
	Icon, Button, Back string
	Consequences       []string
	// Version is what the consequences were worked out from.
	Version string
	// Name, if it is set, must be typed.
	Name, Typed, NameError string
	Failure                string
}

func (s *Server) confirmation(v visit, obj client.Object, title string) confirmation {
	instance := instanceOf(obj)
	return confirmation{frame: s.frame(v, "confirm", title, s.trailTo(instance)...), Back: s.pageOf(instance), Version: versionOf(obj)}
}

// confirm shows a confirmation until it is posted as it was shown, and then acts.
func (s *Server) confirm(v visit, page confirmation, act func() error, next string, done outcome) error {
	switch page.Typed = strings.TrimSpace(v.PostFormValue("name")); {
	case !v.posted():
	case v.PostFormValue("version") != page.Version:
		page.Failure, page.Typed = changedMeanwhile, ""
	case page.Typed != page.Name:
		page.NameError = "That is not its name"
	default:
		err := act()
		if err == nil {
			return s.redirect(v, next, done)
		}
		page.Failure = sentence(err.Error())
	}
	return s.show(v, page)
}

func (s *Server) delete(kind actions.Kind) handler {
	return func(v visit) error {
		d, err := s.client.PlanDeletion(v.Context(), v.ref(kind))
		if err != nil {
			return err
		}
		page := s.confirmation(v, d.Object, fmt.Sprintf("Delete %s %s?", kind, d.Ref.Name))
		page.Icon, page.Name, page.Button = "trash", d.Ref.Name, "Delete "+string(kind)
		page.Consequences = []string{"This " + d.Consequence() + "."}
		var holders []actions.Deletion
		for _, ref := range d.Holders {
			holder, err := s.client.PlanDeletion(v.Context(), ref)
			if err != nil {
				return err
			}
			holders, page.Version = append(holders, holder), page.Version+versionOf(holder.Object)
			page.Consequences = append(page.Consequences, "It also "+holder.Consequence()+".")
		}
		if len(holders) > 0 {
			page.Button += " and " + count(len(holders), "binding")
		}
		next := page.Back
		if kind == actions.Instance {
			next = s.at(v.namespace, "instances")
		}
		return s.confirm(v, page, func() error {
			for _, each := range append(holders, d) {
				if err := s.client.Delete(v.Context(), each); err != nil {
					return err
				}
			}
			return nil
		}, next, deleting)
	}
}

func (s *Server) upgrade(v visit) error {
	d, err := s.client.DraftUpgrade(v.Context(), v.ref(actions.Instance), "")
	if err != nil {
		return err
	}
	if d.Unchanged() {
		return s.redirect(v, s.pageOf(d.Ref), unchanged)
	}
	offer := d.Object.(*v1.ServiceInstance).Status.Maintenance
	page := s.confirmation(v, d.Object, fmt.Sprintf("Upgrade %s to %s?", d.Ref.Name, offer.Available))
	page.Icon, page.Button, page.Version = "upgrade", "Upgrade", page.Version+offer.Available
	if page.Consequences = []string{"An upgrade can mean downtime."}; offer.Description != "" {
		page.Consequences = append(page.Consequences, "The broker says: "+offer.Description)
	}
	return s.confirm(v, page, func() error { return s.submit(v, d) }, page.Back, upgrading)
}

func (s *Server) rotate(v visit) error {
	ref := v.ref(actions.Binding)
	obj, err := s.client.Get(v.Context(), ref)
	if err != nil {
		return err
	}
	page := s.confirmation(v, obj, fmt.Sprintf("Rotate the credentials of %s?", ref.Name))
	page.Icon, page.Button = "rotate", "Rotate"
	page.Consequences = []string{"New credentials replace those in the Secret. The old ones keep working for the binding's overlap, and are then revoked."}
	return s.confirm(v, page, func() error { return s.client.Rotate(v.Context(), ref) }, page.Back, rotating)
}

func (s *Server) retry(kind actions.Kind) handler {
	return func(v visit) error {
		obj, err := s.client.Get(v.Context(), v.ref(kind))
		if err != nil {
			return err
		}
		if err := s.client.Retry(v.Context(), v.ref(kind)); err != nil {
			return err
		}
		return s.redirect(v, s.pageOf(instanceOf(obj)), retrying)
	}
}

type credentialsView struct {
	frame
	Secret  string
	Entries []credential
}

type credential struct {
	Key, Value string
	// Encoded says that the value is not text, and is shown in base64.
	Encoded bool
}

func (s *Server) credentials(v visit) error {
	obj, err := s.client.Get(v.Context(), v.ref(actions.Binding))
	if err != nil {
		return err
	}
	binding := obj.(*v1.ServiceBinding)
	data, err := s.client.Credentials(v.Context(), binding)
	if err != nil {
		return err
	}
	page := credentialsView{frame: s.frame(v, "credentials", "Credentials of "+binding.Name, s.trailTo(instanceOf(obj))...), Secret: binding.Status.Binding.Name}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		entry := credential{key, string(data[key]), !utf8.Valid(data[key]) || slices.Contains(data[key], 0)}
		if entry.Encoded {
			entry.Value = base64.StdEncoding.EncodeToString(data[key])
		}
		page.Entries = append(page.Entries, entry)
	}
	return s.show(v, page)
}
