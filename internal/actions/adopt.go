package actions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// An AdoptRequest asks for an instance to manage an existing service. Fields that are empty are taken from the receipt, or
// else from the instance's restored record or its spec.
type AdoptRequest struct {
	Namespace, Name string
	ExternalID      string
	// Class and Plan are names or ids.
	Class, Plan string
	Broker      *v1.Reference
}

// An Adoption is the result of Adopt.
type Adoption struct {
	Receipt receipt.Receipt
	Outcome AdoptOutcome
	// MovedFrom is the namespace that the receipt was taken from, if any.
	MovedFrom string
	// Caveats are warnings for the user.
	Caveats []string
}

// An AdoptOutcome is what happened to the instance.
type AdoptOutcome int

// The outcomes. AlreadyOwned means that the instance created the service itself, so nothing was changed.
const (
	InstanceUpdated AdoptOutcome = iota
	InstanceCreated
	AlreadyOwned
)

// adoption is one run of Adopt.
type adoption struct {
	client *Client
	req    AdoptRequest
	ref    Ref
	// instance is nil if there is none yet, and record is empty if the instance has none.
	instance *v1.ServiceInstance
	record   record.Record
	catalog  catalog.Listing
}

// Adopt grants a service to a namespace and points an instance at it. No broker is called. It
// checks all that it can before its first write, and can be run again after a failure.
func (c *Client) Adopt(ctx context.Context, req AdoptRequest) (Adoption, error) {
	a := &adoption{client: c, req: req, ref: Ref{Kind: Instance, Namespace: req.Namespace, Name: req.Name}}
	if err := a.readInstance(ctx); err != nil {
		return Adoption{}, err
	}
	id, err := a.chooseID(ctx)
	if err != nil {
		return Adoption{}, err
	}
	old, stored, err := c.receiptFor(ctx, id)
	if err != nil {
		return Adoption{}, err
	}
	if a.catalog, err = c.listing(ctx, req.Namespace); err != nil {
		return Adoption{}, err
	}
	want := old
	if stored == nil {
		want, err = a.newReceipt(id)
	} else if err = a.checkFree(ctx, old); err == nil {
		// Check for use first, so that no error explains how to move a service that is in use.
		err = a.checkReceipt(old)
	}
	if err != nil {
		return Adoption{}, err
	}
	// A record that is not yet in the status may be waiting for a receipt to confirm it, so it still needs one.
	if main := a.record.Main(); stored == nil && a.record.Live() && a.instance.Status.Record != "" && (main == nil || main.Adopted == "") {
		return Adoption{Receipt: want, Outcome: AlreadyOwned}, nil
	}
	if stored == nil {
		if err := a.checkFree(ctx, want); err != nil {
			return Adoption{}, err
		}
	}

	done := Adoption{Outcome: InstanceUpdated}
	if a.instance == nil {
		done.Outcome = InstanceCreated
	}
	if want.Instance != a.ref.key() {
		if want.Instance.Namespace != req.Namespace {
			done.MovedFrom = want.Instance.Namespace
		}
		want.Instance, want.Adopted = a.ref.key(), false
	}
	if _, plan := a.current(want); a.instance != nil && !a.record.Live() && !slices.Contains([]string{"", plan.ID, plan.Name, want.Plan.Name}, a.instance.Spec.Plan) {
		done.Caveats = append(done.Caveats, fmt.Sprintf("the service has plan %q, and %s asks for plan %q, so the broker is asked to change it",
			cmp.Or(plan.Name, plan.ID), a.ref, a.instance.Spec.Plan))
	}
	if want.Unchecked = false; want.Reason == receipt.CreateFailed {
		want.Reason = receipt.Granted
	}
	done.Receipt = want
	if err := a.writeInstance(ctx, client.NewDryRunClient(c.api), want); err != nil {
		return Adoption{}, err
	}
	if want != old {
		if err := a.writeReceipt(ctx, want, stored); err != nil {
			return Adoption{}, err
		}
	}
	return done, a.writeInstance(ctx, c.api, want)
}

func (a *adoption) readInstance(ctx context.Context) error {
	obj, err := a.client.Get(ctx, a.ref)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	a.instance = obj.(*v1.ServiceInstance)
	var ok bool
	switch a.record, ok = record.Of(obj); {
	case obj.GetDeletionTimestamp() != nil:
		return fmt.Errorf("%s is being deleted; wait until it has gone, or adopt under another name", a.ref)
	case !ok && record.Encoded(obj) != "":
		return fmt.Errorf("%s is a copy, or its record cannot be read; adopt under another name, or see: kubectl describe %s %s -n %s",
			a.ref, Instance.resource(), a.req.Name, a.req.Namespace)
	}
	return nil
}

func (a *adoption) chooseID(ctx context.Context) (string, error) {
	if a.record.Live() {
		id := a.record.LiveIDs()[0]
		if main := a.record.Main(); main != nil && main.Live() {
			id = a.record.ID(main)
		}
		if a.req.ExternalID != "" && a.req.ExternalID != id {
			return "", fmt.Errorf("%s holds service %s, so it cannot adopt %s; adopt under another name", a.ref, id, a.req.ExternalID)
		}
		return id, nil
	}
	if a.req.ExternalID != "" {
		return a.req.ExternalID, nil
	}
	if a.instance != nil && a.instance.Spec.ExternalID != "" {
		return a.instance.Spec.ExternalID, nil
	}
	receipts, err := a.client.Receipts(ctx, a.req.Namespace)
	if err != nil {
		return "", err
	}
	var ids []string
	for _, r := range receipts.Items {
		if r.Instance.Name == a.req.Name && r.Reason != receipt.CreateFailed {
			ids = append(ids, r.ID)
		}
	}
	switch len(ids) {
	case 0:
		return "", fmt.Errorf("no receipt names %s; pass the service's id with --external-id, or see: chandler get receipts", a.ref)
	case 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("several receipts name %s; pass one of these with --external-id: %s", a.ref, strings.Join(ids, ", "))
}

// newReceipt describes a service that has no receipt.
func (a *adoption) newReceipt(id string) (receipt.Receipt, error) {
	r := receipt.Receipt{ID: id, Instance: a.ref.key(), Reason: receipt.Granted}
	if a.record.Live() {
		r.Broker, r.Class, r.Plan = types.NamespacedName(a.record.Broker), a.record.Service, a.record.Plan
		return r, a.checkReceipt(r)
	}
	var spec v1.ServiceInstanceSpec
	if a.instance != nil {
		spec = a.instance.Spec
	}
	if a.req.Class == "" && spec.Class == "" {
		return r, fmt.Errorf("no receipt has the id %q; check it with `chandler get receipts`, or say what the service is with --class and --plan", id)
	}
	class, err := a.catalog.Class(cmp.Or(a.req.Class, spec.Class), cmp.Or(a.req.Broker, spec.Broker))
	if err != nil {
		return r, err
	}
	plan, err := a.catalog.Plan(class, cmp.Or(a.req.Plan, spec.Plan))
	if err != nil {
		return r, err
	}
	r.Broker = types.NamespacedName{Namespace: class.Namespace, Name: class.Spec.Broker}
	r.Class, r.Plan = class.Spec.CatalogEntry, plan.Spec.CatalogEntry
	return r, a.checkReceipt(r)
}

// current returns a receipt's class and plan under their present names. An entry that has left the catalog
// keeps only its id, because another entry may now have its old name.
func (a *adoption) current(r receipt.Receipt) (class, plan v1.CatalogEntry) {
	class, plan = v1.CatalogEntry{ID: r.Class.ID}, v1.CatalogEntry{ID: r.Plan.ID}
	c, p := findEntries(a.catalog, planKey{record.Name(r.Broker), class.ID, plan.ID})
	if c != nil {
		class = c.Spec.CatalogEntry
	}
	if p != nil {
		plan = p.Spec.CatalogEntry
	}
	return class, plan
}

// checkReceipt refuses a service that is not what the request and the instance describe.
func (a *adoption) checkReceipt(r receipt.Receipt) error {
	class, plan := a.current(r)
	fits := func(ref string, was, is v1.CatalogEntry) bool {
		return ref == "" || rules.Names(ref, was) || rules.Names(ref, is)
	}
	fitsBroker := func(ref *v1.Reference) bool { return rules.NamesBroker(ref, record.Name(r.Broker)) }
	what := fmt.Sprintf("service %s is of class %q and plan %q at broker %s", r.ID, cmp.Or(r.Class.Name, r.Class.ID), cmp.Or(r.Plan.Name, r.Plan.ID), r.Broker)
	switch {
	case !slices.Contains(a.client.servingNamespaces(a.req.Namespace), r.Broker.Namespace):
		return fmt.Errorf("%s, which does not serve namespace %s; adopt it in namespace %s", what, a.req.Namespace, r.Broker.Namespace)
	case r.Instance.Namespace != a.req.Namespace && a.req.ExternalID == "":
		// The id came from a manifest. A team must not get another team's data just by naming its id.
		return fmt.Errorf("service %s is granted to namespace %s. To take it from there and give its data to namespace %s, add: --external-id %s",
			r.ID, r.Instance.Namespace, a.req.Namespace, r.ID)
	case !fits(a.req.Class, r.Class, class) || !fits(a.req.Plan, r.Plan, plan) || !fitsBroker(a.req.Broker):
		return fmt.Errorf("%s; leave out --class, --plan and --broker, or discard its receipt if that is wrong", what)
	case a.instance != nil && !a.record.Live() && (!fits(a.instance.Spec.Class, r.Class, class) || !fitsBroker(a.instance.Spec.Broker)):
		return fmt.Errorf("%s; set spec.class and spec.broker of %s to match, or adopt under another name", what, a.ref)
	}
	return nil
}

// checkFree refuses a service that another instance has, in any namespace.
func (a *adoption) checkFree(ctx context.Context, r receipt.Receipt) error {
	var all v1.ServiceInstanceList
	if err := a.client.api.List(ctx, &all); err != nil {
		return explain(err, "check every namespace for an instance that holds "+r.ID, "an operator")
	}
	for i := range all.Items {
		other := &all.Items[i]
		if ref := RefOf(other); ref != a.ref && (holds(other, r.ID) || adoptedBy(r, other)) {
			return fmt.Errorf("service %s is held by %s; use that one, or set its deletionPolicy to Retain and delete it first", r.ID, ref)
		}
	}
	return nil
}

func (a *adoption) writeReceipt(ctx context.Context, r receipt.Receipt, stored *corev1.ConfigMap) error {
	do := "grant service " + r.ID
	if stored == nil {
		return explain(a.client.api.Create(ctx, r.ConfigMap(a.client.globalNamespace)), do, a.client.operator())
	}
	r.Overwrite(stored)
	return explain(a.client.api.Update(ctx, stored), do, a.client.operator())
}

func (a *adoption) writeInstance(ctx context.Context, api client.Client, r receipt.Receipt) error {
	if a.instance != nil {
		if a.record.Live() || a.instance.Spec.ExternalID == r.ID {
			return nil
		}
		edited := a.instance.DeepCopy()
		edited.Spec.ExternalID = r.ID
		return explain(api.Patch(ctx, edited, client.MergeFrom(a.instance)), "change "+a.ref.String(), a.client.adminOf(a.ref))
	}
	class, plan := a.current(r)
	err := api.Create(ctx, &v1.ServiceInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: a.req.Namespace, Name: a.req.Name},
		Spec: v1.ServiceInstanceSpec{
			Class: cmp.Or(class.Name, class.ID), Plan: cmp.Or(plan.Name, plan.ID), ExternalID: r.ID,
			Broker: &v1.Reference{Namespace: r.Broker.Namespace, Name: r.Broker.Name},
		},
	})
	if apierrors.IsNotFound(err) {
		return reword(err, "namespace %s does not exist; create it first", a.req.Namespace)
	}
	return explain(err, "create "+a.ref.String(), a.client.adminOf(a.ref))
}
