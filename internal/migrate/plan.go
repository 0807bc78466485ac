package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
)

// Options shape a live migration.
type Options struct {
	// DeletionPolicy goes on each new instance and binding. It may be empty.
	DeletionPolicy v1.DeletionPolicy
	// FormerCluster replaces the cluster id that is found in Service Catalog's ConfigMap.
	FormerCluster string
	// Skip and IgnoreOperation name old objects, as instance/NAMESPACE/NAME or binding/NAMESPACE/NAME.
	Skip, IgnoreOperation []string
	// Timeout bounds each wait for Chandler's controller.
	Timeout time.Duration
}

// A Step says what becomes of one object.
type Step struct{ Kind, Name, ID, Action string }

// A Plan is what is left to do. It is worked out from the cluster alone, so a migration that was
// cut off at any point needs nothing but a new plan.
type Plan struct {
	Steps []Step
	// Notes say what will differ, and Blockers why the plan cannot run.
	Notes, Blockers []string
	// Skipped counts the instances and bindings that stay with Service Catalog.
	Skipped int

	Cluster
	survey
	options Options
	entries entries

	// The writes, in the order of Run.
	privateSecrets, receipts, logins, newBrokers []write
	awaited                                      []types.NamespacedName
	// claims maps each Secret that is taken over to its new binding.
	claims   map[types.NamespacedName]*v1.ServiceBinding
	detached []*corev1.Secret
	webhooks []*unstructured.Unstructured
	services []*service
	// rest are the old objects that no new one has to be waited for.
	rest []*unstructured.Unstructured
}

// A write creates an object, or updates one that has a resource version.
type write struct {
	object client.Object
	// of is the old object that needs it.
	of *unstructured.Unstructured
}

// Empty reports whether nothing is left to do.
func (p *Plan) Empty() bool { return len(p.services)+len(p.rest)+len(p.detached)+len(p.webhooks) == 0 }

// Plan reads the cluster and changes nothing. The API server has judged each new object in a dry run.
func (c Cluster) Plan(ctx context.Context, options Options) (*Plan, error) {
	p := &Plan{Cluster: c, options: options, entries: entries{}, claims: map[types.NamespacedName]*v1.ServiceBinding{}}
	var err error
	if p.survey, err = c.survey(ctx); err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(options.Skip, options.IgnoreOperation) {
		if !p.hasHandle(name) {
			return nil, fmt.Errorf("there is no %q in Service Catalog; write instance/NAMESPACE/NAME or binding/NAMESPACE/NAME", name)
		}
	}
	var installedIn []string
	if p.Blockers, installedIn, err = c.oldController(ctx); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p.unfinished("ServiceInstance"), func(o *unstructured.Unstructured) bool { return !p.skips(o) }) {
		if err := p.planClusterID(ctx, installedIn); err != nil {
			return nil, err
		}
	}
	for _, step := range []func(context.Context) error{
		p.planEntries, p.planInstances, p.planBindings, p.planBrokers, p.planSecrets, p.planWebhooks, p.rehearse,
	} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	if options.DeletionPolicy == "" && slices.ContainsFunc(p.services, func(s *service) bool { return s.create }) {
		p.Notes = append(p.Notes, "deleting a new instance or binding will keep it at its broker, until its spec.deletionPolicy is Delete. To set that now: --deletion-policy Delete")
	}
	return p, nil
}

// handle is how flags name an old instance or binding. Other kinds have none.
func handle(o *unstructured.Unstructured) string {
	if kind := o.GetKind(); kind != "ServiceInstance" && kind != "ServiceBinding" {
		return ""
	}
	return shortKind(o) + "/" + nameOf(o)
}

// hasHandle also knows the new objects, since an old one that was being deleted goes with its finalizer.
func (p *Plan) hasHandle(text string) bool {
	kind, rest, _ := strings.Cut(text, "/")
	namespace, name, _ := strings.Cut(rest, "/")
	key := types.NamespacedName{Namespace: namespace, Name: name}
	return kind == "instance" && p.instances[key] != nil || kind == "binding" && p.bindings[key] != nil ||
		text != "" && slices.ContainsFunc(p.old, func(o *unstructured.Unstructured) bool { return handle(o) == text })
}

func shortKind(o *unstructured.Unstructured) string {
	_, kind, _ := strings.Cut(o.GetKind(), "Service")
	return strings.ToLower(kind)
}

func (p *Plan) skips(o *unstructured.Unstructured) bool {
	return slices.Contains(p.options.Skip, handle(o))
}

func (p *Plan) unfinished(kinds ...string) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(p.old), func(o *unstructured.Unstructured) bool { return !slices.Contains(kinds, o.GetKind()) || finished(o) })
}

func (p *Plan) step(o *unstructured.Unstructured, id, action string) {
	p.Steps = append(p.Steps, Step{shortKind(o), nameOf(o), id, action})
}

func (p *Plan) note(o *unstructured.Unstructured, format string, args ...any) {
	p.Notes = append(p.Notes, shortKind(o)+" "+nameOf(o)+": "+fmt.Sprintf(format, args...))
}

func (p *Plan) block(o *unstructured.Unstructured, format string, args ...any) {
	text := shortKind(o) + " " + nameOf(o) + ": " + fmt.Sprintf(format, args...)
	if handle(o) != "" {
		text += ". To leave it out: --skip " + handle(o)
	}
	p.Blockers = append(p.Blockers, text)
}

func (p *Plan) converter() *converter {
	return &converter{globalNamespace: p.GlobalNamespace, policy: p.options.DeletionPolicy, entries: p.entries}
}

// pruningMarks start the labels and annotations by which a GitOps tool takes an object for its
// own. The new object is in nobody's Git yet, so with one of them it would be pruned.
var pruningMarks = []string{
	"app.kubernetes.io/instance", "argocd.argoproj.io/instance", "argocd.argoproj.io/tracking-id", "applyset.kubernetes.io/",
	"kustomize.toolkit.fluxcd.io/name", "fluxcd.io/sync-", "kapp.k14s.io/", "config.k8s.io/owning-inventory", "configmanagement.gke.io/", "configsync.gke.io/",
}

// accept passes on what the converter had to say, and readies the new object.
func (p *Plan) accept(o *unstructured.Unstructured, c *converter, converted client.Object) {
	for _, r := range c.remarks {
		if r.fault {
			p.block(o, "%s: %s", r.path, r.text)
		} else {
			p.note(o, "%s: %s", r.path, r.text)
		}
	}
	labels := map[string]string{migrated: "true"}
	maps.Copy(labels, converted.GetLabels())
	for _, marks := range []map[string]string{labels, converted.GetAnnotations()} {
		maps.DeleteFunc(marks, func(key, _ string) bool {
			return slices.ContainsFunc(pruningMarks, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		})
	}
	converted.SetLabels(labels)
}

// adopted reports whether Chandler's controller has taken an id into an object's record.
func adopted(obj client.Object, id string) bool {
	rec, ok := record.Of(obj)
	return ok && record.StatusOf(obj).Record != "" && (rec.HeldID == id || slices.Contains(rec.LiveIDs(), id))
}

// checkNamesake blocks the plan unless an object of Chandler's with the old one's name stands for the same id.
func (p *Plan) checkNamesake(o *unstructured.Unstructured, namesake client.Object, asked, id string) bool {
	switch rec, _ := record.Of(namesake); {
	case namesake.GetDeletionTimestamp() != nil:
		p.block(o, "Chandler's %s of this name is being deleted; wait until it has gone", shortKind(o))
	case adopted(namesake, id):
		return true
	case rec.Live():
		p.block(o, "Chandler's %s of this name holds %s, not %s; if that one is a mistake, delete it", shortKind(o), strings.Join(rec.LiveIDs(), ", "), id)
	case asked != id:
		p.block(o, "Chandler's %s of this name would ask for a new one; delete it, or set its spec.externalID to %s", shortKind(o), id)
	default:
		return true
	}
	return false
}

func (p *Plan) planEntries(context.Context) error {
	for _, o := range p.old {
		if !isEntry(o.GetKind()) {
			continue
		}
		var entry oldEntry
		if err := into(o, &entry); err != nil {
			return err
		}
		if p.entries.add(entry); slices.Contains(o.GetFinalizers(), oldFinalizer) {
			p.rest = append(p.rest, o)
		}
		if entry.Spec.DefaultProvisionParameters != nil {
			p.note(o, "its default parameters will not reach new instances; put them in the broker's spec.offers, as defaultParameters")
		}
	}
	return nil
}

// planSecrets finds each Secret that is taken over, or that the garbage collector would take with an old object.
func (p *Plan) planSecrets(ctx context.Context) error {
	byText := func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) }
	for _, name := range slices.SortedFunc(maps.Keys(p.secretNames), byText) {
		if p.claims[name] == nil && !slices.ContainsFunc(p.secretNames[name].OwnerReferences, isOld) {
			continue
		}
		secret, err := p.secret(ctx, name.Namespace, name.Name)
		if err != nil {
			return err
		}
		if secret == nil || p.detach(secret) == nil {
			continue
		}
		if p.detached = append(p.detached, secret); p.claims[name] == nil {
			p.Steps = append(p.Steps, Step{Kind: "secret", Name: name.String(), Action: "remove its old owner"})
		}
	}
	return nil
}

// rehearse finds a missing right, a policy or a value that Chandler's types refuse, before anything depends on it.
func (p *Plan) rehearse(ctx context.Context) error {
	if p.Empty() {
		return nil
	}
	if err := p.API.Get(ctx, types.NamespacedName{Name: p.GlobalNamespace}, &corev1.Namespace{}); client.IgnoreNotFound(err) != nil {
		return p.Explain(err, "read namespace "+p.GlobalNamespace)
	} else if err != nil {
		return fmt.Errorf("there is no namespace %s; pass the controller's --global-namespace", p.GlobalNamespace)
	}
	writes := slices.Concat(p.privateSecrets, p.receipts, p.logins, p.newBrokers)
	for _, s := range p.services {
		for _, t := range append([]*takeover{&s.takeover}, s.bindings...) {
			if t.create {
				writes = append(writes, write{t.object, t.old})
			}
		}
	}
	refusals := make([]error, len(writes))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, w := range writes {
		group.Go(func() error {
			refusals[i] = p.put(ctx, client.NewDryRunClient(p.API), w.object)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, refusal := range refusals {
		if refusal != nil {
			p.block(writes[i].of, "%v", refusal)
		}
	}
	return nil
}
