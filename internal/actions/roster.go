package actions

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
)

// An InstanceLine is what a list shows of an instance.
type InstanceLine struct {
	Ref
	State State
	// Class and Plan are those in effect, or else those that the instance asks for.
	Class, Plan string
	// Upgrade is the version on offer, if there is one.
	Upgrade string
	Created time.Time
}

func instanceLineOf(instance *v1.ServiceInstance) InstanceLine {
	use := record.UseOf(instance)
	line := InstanceLine{
		Ref: RefOf(instance), State: StateOf(instance), Created: instance.CreationTimestamp.Time,
		Class: cmp.Or(use.Service.Name, instance.Spec.Class), Plan: cmp.Or(use.Plan.Name, instance.Spec.Plan),
	}
	if maintenance := instance.Status.Maintenance; maintenance != nil {
		line.Upgrade = maintenance.Available
	}
	return line
}

// A roll that nobody has read for this long is no longer watched.
const rollIdle = 15 * time.Minute

// A Roster answers repeated requests for lists of instances from memory, which watches keep current.
type Roster struct {
	client *Client
	life   context.Context

	mu    sync.Mutex
	rolls map[string]*roll
}

// A roll is one namespace's instances. The roster's lock guards it.
type roll struct {
	listed chan struct{}
	// ended says that it is no longer kept current, so that the next reader is its last.
	ended  bool
	err    error
	lines  map[Ref]InstanceLine
	sorted []InstanceLine
	readAt time.Time
}

// Roster returns an empty roster, whose watches end with life.
func (c *Client) Roster(life context.Context) *Roster {
	return &Roster{client: c, life: life, rolls: map[string]*roll{}}
}

// Lines returns a namespace's instances, or all for the empty name, in the order of namespace and
// name. The caller must not change them. If ctx ends first, the list goes on loading for a later call.
func (r *Roster) Lines(ctx context.Context, namespace string) ([]InstanceLine, error) {
	r.mu.Lock()
	l := r.rolls[namespace]
	if l == nil {
		l = &roll{listed: make(chan struct{}), lines: map[Ref]InstanceLine{}, readAt: time.Now()}
		r.rolls[namespace] = l
		go r.keep(namespace, l)
	}
	r.mu.Unlock()
	select {
	case <-l.listed:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.readAt = time.Now(); l.ended && r.rolls[namespace] == l {
		delete(r.rolls, namespace)
	}
	if l.sorted == nil {
		l.sorted = slices.SortedFunc(maps.Values(l.lines), func(a, b InstanceLine) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
	}
	return l.sorted, l.err
}

// keep fills a roll, and follows its changes until that fails. The next reader then lists afresh.
func (r *Roster) keep(namespace string, l *roll) {
	var list v1.ServiceInstanceList
	instances, err := listOf[*v1.ServiceInstance](r.life, r.client, &list, "instances", namespace, "")
	for _, instance := range instances {
		l.lines[RefOf(instance)] = instanceLineOf(instance)
	}
	if err == nil && len(instances) == 0 {
		err = r.client.checkNamespace(r.life, namespace)
	}
	l.err = err
	version := list.ResourceVersion
	var changes watch.Interface
	if err == nil {
		changes, err = r.watchFrom(namespace, version)
	}
	l.ended = err != nil
	close(l.listed)
	if err != nil {
		return
	}
	for err == nil {
		began := time.Now()
		if version = r.follow(l, changes, version); version == "" || time.Since(began) < time.Second {
			break
		}
		changes, err = r.watchFrom(namespace, version)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.rolls, namespace)
}

func (r *Roster) watchFrom(namespace, version string) (watch.Interface, error) {
	return r.client.watcher.Watch(r.life, &v1.ServiceInstanceList{}, client.InNamespace(namespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true}})
}

// follow applies changes until their watch ends. It returns the version to go on from, or nothing.
func (r *Roster) follow(l *roll, changes watch.Interface, version string) string {
	defer changes.Stop()
	for change := range changes.ResultChan() {
		instance, ok := change.Object.(*v1.ServiceInstance)
		if !ok {
			return ""
		}
		if version = instance.ResourceVersion; change.Type == watch.Bookmark {
			continue
		}
		r.mu.Lock()
		if l.sorted = nil; change.Type == watch.Deleted {
			delete(l.lines, RefOf(instance))
		} else {
			l.lines[RefOf(instance)] = instanceLineOf(instance)
		}
		r.mu.Unlock()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(l.readAt) > rollIdle {
		return ""
	}
	return version
}
