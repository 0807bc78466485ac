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

// Options configure the migration of a cluster.
type Options struct {
	// DeletionPolicy is set on each new instance and binding. It may be empty.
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

// A Plan is what is left to do. It is computed from the cluster alone, so a migration that was interrupted at any point
// continues with a new plan.
type Plan struct {
	Steps []Step
	// Notes say what will differ, and Blockers why the plan cannot run.
	Notes, Blockers []string
	// Skipped counts the instances and bindings that stay with Service Catalog.
	Skipped int

	cluster  Cluster
	snapshot snapshot
	options  Options
	entries  entries

	// The writes, in the order of Run.
	replySecrets, receipts, logins, newBrokers []write
	awaitedBrokers                             []types.NamespacedName
	// secretOwners maps each Secret that is taken over to its new binding.
	secretOwners map[types.NamespacedName]*v1.ServiceBinding
	detached     []*corev1.Secret
	webhooks     []*unstructured.Unstructured
	services     []*service
	// releaseLast are the old objects whose release waits for no adoption. Run releases them at the end.
	releaseLast []*unstructured.Unstructured
}

// A write creates an object, or updates one that has a resource version.
type write struct {
	object client.Object
	// old is the old object that needs the write.
	old *unstructured.Unstructured
}

// Empty reports whether nothing is left to do.
func (p *Plan) Empty() bool {
	return len(p.services)+len(p.releaseLast)+len(p.detached)+len(p.webhooks) == 0
}

// Plan reads the cluster and changes nothing. It has the API server check each write in a dry run.
func (c Cluster) Plan(ctx context.Context, options Options) (*Plan, error) {
	p := &Plan{cluster: c, options: options, entries: entries{}, secretOwners: map[types.NamespacedName]*v1.ServiceBinding{}}
	var err error
	if p.snapshot, err = c.readSnapshot(ctx); err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(options.Skip, options.IgnoreOperation) {
		if !p.hasFlagName(name) {
			return nil, fmt.Errorf("there is no %q in Service Catalog; write instance/NAMESPACE/NAME or binding/NAMESPACE/NAME", name)
		}
	}
	var installedIn []string
	if p.Blockers, installedIn, err = c.oldController(ctx); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p.unreleased("ServiceInstance"), func(o *unstructured.Unstructured) bool { return !p.skips(o) }) {
		if err := p.planClusterID(ctx, installedIn); err != nil {
			return nil, err
		}
	}
	for _, step := range []func(context.Context) error{
		p.planEntries, p.planInstances, p.planBindings, p.planBrokers, p.planSecrets, p.planWebhooks, p.dryRun,
	} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	if options.DeletionPolicy == "" && slices.ContainsFunc(p.services, func(s *service) bool { return s.instance.create }) {
		p.Notes = append(p.Notes, "deleting a new instance or binding will keep it at its broker, until its spec.deletionPolicy is Delete. To set that now: --deletion-policy Delete")
	}
	return p, nil
}

// flagName is how --skip and --ignore-operation name an old instance or binding. It is empty for other kinds.
func flagName(o *unstructured.Unstructured) string {
	if kind := o.GetKind(); kind != "ServiceInstance" && kind != "ServiceBinding" {
		return ""
	}
	return shortKind(o) + "/" + nameOf(o)
}

// hasFlagName reports whether a flag names an object. New objects count too, since an old one that was being deleted
// disappears once an earlier run has removed its finalizer.
func (p *Plan) hasFlagName(text string) bool {
	kind, rest, _ := strings.Cut(text, "/")
	namespace, name, _ := strings.Cut(rest, "/")
	key := types.NamespacedName{Namespace: namespace, Name: name}
	return kind == "instance" && p.snapshot.instances[key] != nil || kind == "binding" && p.snapshot.bindings[key] != nil ||
		text != "" && slices.ContainsFunc(p.snapshot.old, func(o *unstructured.Unstructured) bool { return flagName(o) == text })
}

func shortKind(o *unstructured.Unstructured) string {
	_, kind, _ := strings.Cut(o.GetKind(), "Service")
	return strings.ToLower(kind)
}

func (p *Plan) skips(o *unstructured.Unstructured) bool {
	return slices.Contains(p.options.Skip, flagName(o))
}

func (p *Plan) unreleased(kinds ...string) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(p.snapshot.old), func(o *unstructured.Unstructured) bool { return !slices.Contains(kinds, o.GetKind()) || released(o) })
}

func (p *Plan) step(o *unstructured.Unstructured, id, action string) {
	p.Steps = append(p.Steps, Step{shortKind(o), nameOf(o), id, action})
}

func (p *Plan) note(o *unstructured.Unstructured, format string, args ...any) {
	p.Notes = append(p.Notes, shortKind(o)+" "+nameOf(o)+": "+fmt.Sprintf(format, args...))
}

func (p *Plan) block(o *unstructured.Unstructured, format string, args ...any) {
	text := shortKind(o) + " " + nameOf(o) + ": " + fmt.Sprintf(format, args...)
	if flagName(o) != "" {
		text += ". To leave it out: --skip " + flagName(o)
	}
	p.Blockers = append(p.Blockers, text)
}

func (p *Plan) converter() *converter {
	return &converter{globalNamespace: p.cluster.GlobalNamespace, policy: p.options.DeletionPolicy, entries: p.entries}
}

// gitOpsPrefixes are the prefixes of the labels and annotations by which a GitOps tool tracks its objects. The new object
// is not in Git yet, so with one of them it would be pruned.
var gitOpsPrefixes = []string{
	"app.kubernetes.io/instance", "argocd.argoproj.io/instance", "argocd.argoproj.io/tracking-id", "applyset.kubernetes.io/",
	"kustomize.toolkit.fluxcd.io/name", "fluxcd.io/sync-", "kapp.k14s.io/", "config.k8s.io/owning-inventory", "configmanagement.gke.io/", "configsync.gke.io/",
}

// prepare adds the converter's remarks to the plan, labels the new object as migrated, and removes its GitOps labels.
func (p *Plan) prepare(o *unstructured.Unstructured, c *converter, converted client.Object) {
	for _, r := range c.remarks {
		if r.fatal {
			p.block(o, "%s: %s", r.path, r.text)
		} else {
			p.note(o, "%s: %s", r.path, r.text)
		}
	}
	labels := map[string]string{migrated: "true"}
	maps.Copy(labels, converted.GetLabels())
	for _, marks := range []map[string]string{labels, converted.GetAnnotations()} {
		maps.DeleteFunc(marks, func(key, _ string) bool {
			return slices.ContainsFunc(gitOpsPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		})
	}
	converted.SetLabels(labels)
}

// adopted reports whether Chandler's controller has saved an id in an object's record.
func adopted(obj client.Object, id string) bool {
	rec, ok := record.Of(obj)
	return ok && record.StatusOf(obj).Record != "" && (rec.HeldID == id || slices.Contains(rec.LiveIDs(), id))
}

// checkExisting checks an object of Chandler's that already has the old one's name. It adds a blocker and returns false
// unless that object has adopted the same id, or is about to.
func (p *Plan) checkExisting(o *unstructured.Unstructured, existing client.Object, asked, id string) bool {
	switch rec, _ := record.Of(existing); {
	case existing.GetDeletionTimestamp() != nil:
		p.block(o, "Chandler's %s of this name is being deleted; wait until it is gone", shortKind(o))
	case adopted(existing, id):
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
	for _, o := range p.snapshot.old {
		if !isEntry(o.GetKind()) {
			continue
		}
		var entry oldEntry
		if err := toTyped(o, &entry); err != nil {
			return err
		}
		if p.entries.add(entry); slices.Contains(o.GetFinalizers(), oldFinalizer) {
			p.releaseLast = append(p.releaseLast, o)
		}
		if entry.Spec.DefaultProvisionParameters != nil {
			p.note(o, "its default parameters will not reach new instances; put them in the broker's spec.offers, as defaultParameters")
		}
	}
	return nil
}

// planSecrets finds each Secret that is taken over, or that the garbage collector would delete with an old object.
func (p *Plan) planSecrets(ctx context.Context) error {
	byText := func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) }
	for _, name := range slices.SortedFunc(maps.Keys(p.snapshot.secretMetadata), byText) {
		if p.secretOwners[name] == nil && !slices.ContainsFunc(p.snapshot.secretMetadata[name].OwnerReferences, isOld) {
			continue
		}
		secret, err := p.secret(ctx, name.Namespace, name.Name)
		if err != nil {
			return err
		}
		if secret == nil || p.detach(secret) == nil {
			continue
		}
		if p.detached = append(p.detached, secret); p.secretOwners[name] == nil {
			p.Steps = append(p.Steps, Step{Kind: "secret", Name: name.String(), Action: "remove its old owner"})
		}
	}
	return nil
}

// dryRun sends the new objects as a dry run. That finds a missing right, or a value that a policy or a CRD refuses, before
// anything is changed.
func (p *Plan) dryRun(ctx context.Context) error {
	if p.Empty() {
		return nil
	}
	if err := p.cluster.API.Get(ctx, types.NamespacedName{Name: p.cluster.GlobalNamespace}, &corev1.Namespace{}); client.IgnoreNotFound(err) != nil {
		return p.cluster.Explain(err, "read namespace "+p.cluster.GlobalNamespace)
	} else if err != nil {
		return fmt.Errorf("there is no namespace %s; pass the controller's --global-namespace", p.cluster.GlobalNamespace)
	}
	writes := slices.Concat(p.replySecrets, p.receipts, p.logins, p.newBrokers)
	for _, s := range p.services {
		for _, t := range append([]*takeover{&s.instance}, s.bindings...) {
			if t.create {
				writes = append(writes, write{t.object, t.old})
			}
		}
	}
	refusals := make([]error, len(writes))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, w := range writes {
		group.Go(func() error {
			refusals[i] = p.put(ctx, client.NewDryRunClient(p.cluster.API), w.object)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, refusal := range refusals {
		if refusal != nil {
			p.block(writes[i].old, "%v", refusal)
		}
	}
	return nil
}
