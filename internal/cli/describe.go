package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/internal/workload"
)

var yesNo = map[bool]string{true: "yes", false: "no"}

// A describer writes the output of describe. A part that the user may not read becomes a warning.
type describer struct {
	session                  *session
	page                     screen
	showSecrets, showSchemas bool
}

func describeCommand() *cobra.Command {
	var (
		q query
		d describer
	)
	kinds := []string{"instance", "binding", "broker", "class", "plan"}
	cmd := withCluster(&cobra.Command{
		Use:        "describe " + strings.Join(kinds, "|") + " NAME",
		SuggestFor: []string{"show", "status", "inspect"},
		Short:      "Show one object in full, with its events",
		Example:    "  chandler describe instance orders\n  chandler describe binding orders --show-secrets\n  chandler describe plan postgresql/small",
		Args: func(cmd *cobra.Command, args []string) error {
			if err := q.parse(cmd, args, kinds); err != nil || len(q.names) > 0 {
				return err
			}
			return usageError(cmd, "name the "+q.kind.one)
		},
		ValidArgsFunction: completeListable(kinds),
	}, func(ctx context.Context, s *session, _ []string) error {
		d.session, d.page = s, s.stdout()
		switch q.kind {
		case instancesKind:
			found, err := q.findInstances(ctx, s)
			return describeEach(ctx, &d, found, err, d.instance)
		case bindingsKind:
			found, err := findNamespaced(ctx, s, &q, s.client.Bindings)
			return describeEach(ctx, &d, found, err, d.binding)
		case brokersKind:
			found, err := q.findBrokers(ctx, s)
			return describeEach(ctx, &d, found, err, d.broker)
		case classesKind:
			found, err := q.findClasses(ctx, s)
			return describeEach(ctx, &d, found, err, d.class)
		}
		found, err := q.findPlans(ctx, s)
		return describeEach(ctx, &d, found, err, d.plan)
	})
	q.addFlags(cmd)
	cmd.Flags().BoolVar(&d.showSecrets, "show-secrets", false, "Show a binding's credentials, and not only their sizes")
	cmd.Flags().BoolVar(&d.showSchemas, "show-schemas", true, "Show a plan's parameters")
	return cmd
}

func describeEach[T client.Object](ctx context.Context, d *describer, found []T, err error, describe func(context.Context, T) error) error {
	for i := 0; i < len(found) && err == nil; i++ {
		if i > 0 {
			fmt.Fprint(d.page.w, "\n\n")
		}
		err = describe(ctx, found[i])
	}
	return err
}

// commonFields starts the table for an object that has a status.
func commonFields(obj client.Object) *table {
	t := newTable()
	t.field("Name", obj.GetName())
	t.field("Namespace", obj.GetNamespace())
	t.field("Labels", labels.Set(obj.GetLabels()).String())
	word, with, message := statusOf(obj)
	if state := actions.StateOf(obj); state.Phase != actions.Ready && state.Usable && !state.Deleting {
		word += ", and usable"
	}
	t.field("Status", word)
	t.setStyle(1, with)
	t.field("Message", message)
	t.field("Age", ageOf(obj.GetCreationTimestamp().Time))
	if deleted := obj.GetDeletionTimestamp(); deleted != nil {
		t.field("Deleted", ageOf(deleted.Time)+" ago")
	}
	return t
}

func addResourceFacts(t *table, status v1.ResourceStatus) {
	t.field("ID", status.ExternalID)
	if op := status.Operation; op != nil {
		t.field("Operation", fmt.Sprintf("%s, for %s so far; it fails at %s", op.Type, ageOf(op.StartedAt.Time), timeOf(&op.Deadline)))
	}
	for _, warning := range status.Warnings {
		t.field("Warning", warning)
	}
}

// section writes a table under a heading, without the named columns. It writes nothing if the table has no rows.
func (d *describer) section(title string, t *table, err error, without ...string) {
	if err != nil {
		d.session.warn(err.Error())
	}
	if len(t.rows) > 0 {
		t.drop(without...)
		t.dropEmpty("MESSAGE")
		t.indent = "  "
		d.page.heading(title)
		d.page.table(t)
	}
}

func (d *describer) parameters(inline *runtime.RawExtension, from []v1.ParameterSource) {
	values := rawjson.ObjectOf(valueOf(inline).Raw)
	t := newTable()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		t.field(name, cmp.Or(forms.ValueText(values[name]), `""`))
	}
	for _, source := range from {
		kind, ref := "Secret", source.SecretKeyRef
		if ref == nil {
			kind, ref = "ConfigMap", source.ConfigMapKeyRef
		}
		t.field(cmp.Or(forms.Field{Pointer: source.Path}.Path(), "(more)"), fmt.Sprintf("from %s %s[%s]", kind, ref.Name, ref.Key))
	}
	d.section("Parameters", t, nil)
}

func (d *describer) events(ctx context.Context, obj client.Object) {
	const latest = 20
	events, err := d.session.client.Events(ctx, obj)
	t := newTable("AGE", "REASON", "MESSAGE")
	for _, e := range events[max(len(events)-latest, 0):] {
		if e.Count > 1 {
			e.Message += fmt.Sprintf(" (%d times)", e.Count)
		}
		if t.add(ageOf(e.Time), e.Reason, e.Message); e.Warning {
			t.setStyle(1, styleBad)
		}
	}
	d.section("Events", t, err)
}

func (d *describer) instance(ctx context.Context, i *v1.ServiceInstance) error {
	t, plan := commonFields(i), valueOf(i.Status.Plan)
	t.field("Class", cmp.Or(valueOf(i.Status.Class).Name, i.Spec.Class))
	if asked := i.Spec.Plan; plan.Name != "" && asked != "" && !rules.Names(asked, plan) {
		plan.Name += " (asked for: " + asked + ")"
	}
	t.field("Plan", cmp.Or(plan.Name, i.Spec.Plan))
	t.field("Broker", valueOf(i.Status.Broker).Name)
	addResourceFacts(t, i.Status.ResourceStatus)
	t.field("Dashboard", i.Status.DashboardURL)
	m := valueOf(i.Status.Maintenance)
	if t.field("Version", m.Version); m.Available != "" {
		t.field("Upgrade", strings.TrimSuffix(m.Available+": "+m.Description, ": "))
	}
	deletion := "deletes the service and its data"
	if rec, _ := record.Of(i); i.Spec.DeletionProtection {
		deletion = "is refused"
	} else if rules.Retains(i.Spec.DeletionPolicy, i.Spec.ExternalID, rec) {
		deletion = "keeps the service"
	}
	t.field("Deletion", deletion)
	var shared []string
	for _, share := range i.Spec.ShareWith {
		shared = append(shared, share.Namespace)
	}
	t.field("Shared with", strings.Join(shared, ", "))
	d.page.table(t)

	d.parameters(i.Spec.Parameters, i.Spec.ParametersFrom)
	details, metadata := newTable(), valueOf(i.Status.Metadata)
	for _, facts := range []map[string]string{metadata.Attributes, metadata.Labels} {
		for _, name := range slices.Sorted(maps.Keys(facts)) {
			details.field(name, facts[name])
		}
	}
	d.section("From the broker, when it was last asked", details, nil)
	bindings, err := d.session.client.BindingsOf(ctx, i)
	without := []string{"INSTANCE", "EXPIRES", "ROTATES", "ID"}
	if len(shared) == 0 {
		without = append(without, "NAMESPACE")
	}
	d.section("Bindings", bindingTable(bindings), err, without...)
	d.events(ctx, i)
	return nil
}

func (d *describer) binding(ctx context.Context, b *v1.ServiceBinding) error {
	t := commonFields(b)
	t.field("Instance", strings.TrimPrefix(naming.InstanceOf(b).String(), b.Namespace+"/"))
	t.field("Secret", naming.SecretNameOf(b))
	addResourceFacts(t, b.Status.ResourceStatus)
	t.field("Expires", timeOf(b.Status.ExpiresAt))
	t.field("Next rotation", timeOf(b.Status.NextRotation))
	for _, old := range b.Status.OldCredentials {
		t.field("Old credentials", old.ExternalID+", "+validity(old))
	}
	for _, named := range b.Spec.Restart {
		t.field("Restarts", string(named.Kind)+" "+named.Name)
	}
	if workload.RestartsAll(b) {
		t.field("Restarts", "every workload that uses the Secret")
	}
	t.field("Service", valueOf(b.Status.Service).Name)
	d.page.table(t)
	users := newTable("KIND", "NAME", "READS", "RESTARTED")
	for _, user := range b.Status.Workloads {
		users.add(string(user.Kind), user.Name, string(user.Reads), yesNo[user.Restarted])
	}
	d.section("Used by", users, nil)
	d.parameters(b.Spec.Parameters, b.Spec.ParametersFrom)
	if b.Status.Binding != nil || d.showSecrets {
		data, err := d.session.client.Credentials(ctx, b)
		if err != nil && d.showSecrets {
			return err
		} else if err != nil {
			d.session.warn(err.Error())
		}
		d.credentials(data)
	}
	d.events(ctx, b)
	return nil
}

// validity says how long replaced credentials still work.
func validity(old v1.OldCredentials) string {
	switch expires := old.ExpiresAt; {
	case expires != nil && expires.Time.Before(time.Now()):
		return "expired at " + timeOf(expires)
	case old.RevokeAt == nil && expires != nil:
		return "valid until applications have the new ones and the overlap has passed, or at the latest until " + timeOf(expires)
	case old.RevokeAt == nil:
		return "valid until applications have the new ones and the overlap has passed"
	case expires != nil && expires.Before(old.RevokeAt):
		return "valid until " + timeOf(expires)
	case old.RevokeAt.Time.Before(time.Now()):
		return "valid until the broker revokes them, which has been due since " + timeOf(old.RevokeAt)
	}
	return "valid until " + timeOf(old.RevokeAt)
}

// credentials shows each value whole, so it is never wrapped. One that is not plain text is quoted.
func (d *describer) credentials(data map[string][]byte) {
	keys, width := slices.Sorted(maps.Keys(data)), 0
	for _, key := range keys {
		width = max(width, len(key))
	}
	if len(keys) > 0 {
		d.page.heading("Credentials")
	}
	for _, key := range keys {
		value := string(data[key])
		if !d.showSecrets {
			value = strconv.Itoa(len(value)) + " bytes"
		} else if text.Clean(value, len(value)) != value || strings.HasPrefix(value, `"`) {
			value = strconv.Quote(value)
		}
		fmt.Fprintf(d.page.w, "  %s%s%s\n", d.page.paint(styleFaint, key+":"), strings.Repeat(" ", width-len(key)+columnGap), value)
	}
}

func (d *describer) broker(ctx context.Context, b *v1.ServiceBroker) error {
	t := commonFields(b)
	t.field("Serves", map[bool]string{true: "the whole cluster", false: "namespace " + b.Namespace}[b.Namespace == d.session.client.GlobalNamespace()])
	if t.field("URL", b.Spec.URL); b.Spec.URL == "" {
		t.field("Provider", b.Spec.Provider)
	}
	t.field("Login Secret", naming.AuthSecret(b))
	t.field("API version", b.Status.APIVersion)
	if b.Spec.RefreshInterval != nil {
		t.field("Refreshed every", b.Spec.RefreshInterval.Duration.String())
	}
	if stored := b.Status.Catalog; stored != nil {
		t.field("Catalog changed", ageOf(stored.ChangedAt.Time)+" ago")
		for _, warning := range stored.Warnings {
			t.field("Warning", warning)
		}
	}
	d.page.table(t)
	classes, err := d.session.client.Classes(ctx, b.Namespace, "")
	classes = slices.DeleteFunc(classes, func(c *v1.ServiceClass) bool { return c.Spec.Broker != b.Name })
	d.section("Classes", classTable(classes), err, "NAMESPACE", "BROKER", "ID", "OBJECT")
	d.events(ctx, b)
	return nil
}

func entryFields(obj client.Object, entry v1.CatalogEntry, broker, description string, removed bool) *table {
	t := newTable()
	t.field("Name", entry.Name)
	t.field("Description", entryDescription(description, removed))
	t.field("ID", entry.ID)
	t.field("Object", obj.GetName())
	t.field("Broker", obj.GetNamespace()+"/"+broker)
	return t
}

func (d *describer) class(ctx context.Context, c *v1.ServiceClass) error {
	t := entryFields(c, c.Spec.CatalogEntry, c.Spec.Broker, c.Spec.Description, c.Status.Removed)
	t.field("Tags", strings.Join(c.Spec.Tags, ", "))
	d.page.table(t)
	plans, err := d.session.client.Plans(ctx, c.Namespace, "")
	plans = slices.DeleteFunc(plans, func(p *v1.ServicePlan) bool { return !planOfClass(p, c) })
	d.section("Plans", planTable(plans), err, "NAMESPACE", "CLASS", "BROKER", "ID", "OBJECT")
	return nil
}

func (d *describer) plan(ctx context.Context, p *v1.ServicePlan) error {
	t, info := entryFields(p, p.Spec.CatalogEntry, p.Spec.Broker, p.Spec.Description, p.Status.Removed), actions.DescribePlan(p)
	t.field("Class", p.Spec.Class.Name)
	t.field("Price", info.Price())
	t.field("Includes", strings.Join(info.Bullets, "; "))
	t.field("Bindable", yesNo[p.Spec.Bindable])
	t.field("Can change plan", yesNo[p.Spec.Updateable])
	t.field("Version", valueOf(p.Spec.Maintenance).Version)
	d.page.table(t)
	instances, err := d.session.client.Instances(ctx, d.session.namespace, "")
	instances = slices.DeleteFunc(instances, func(i *v1.ServiceInstance) bool {
		use := record.UseOf(i)
		return use.Broker.Namespace != p.Namespace || use.Broker.Name != p.Spec.Broker || use.Service.ID != p.Spec.Class.ID || use.Plan.ID != p.Spec.ID
	})
	d.section("Instances in namespace "+d.session.namespace, instanceTable(instances), err, "NAMESPACE", "CLASS", "PLAN", "BROKER", "VERSION", "ID")
	if d.showSchemas {
		d.page.parameters("Parameters of provision", forms.FromSchema(p.Spec.Schemas.Create))
		d.page.parameters("Parameters of update", forms.FromSchema(p.Spec.Schemas.Update))
		d.page.parameters("Parameters of bind", forms.FromSchema(p.Spec.Schemas.Bind))
	}
	return nil
}
