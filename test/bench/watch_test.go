package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// A sign is a piece of an object's JSON, whose keys the API server sorts. The watcher shares the cores with
// what it times, and the floor has none, so it decodes only the events that show the sign.
type sign string

const (
	isReady       sign = `"status":"True","type":"Ready"`
	hasConditions sign = `"conditions":[`
	hasOperation  sign = `"operation":{`
)

// when starts to watch a resource. The function that it returns waits until all the named objects have
// come to show a sign, and gives the times in order.
func (r *rig) when(resource string, names []client.ObjectKey, until sign) func() []time.Time {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), patience)
	w := &watcher{client: r.server(), url: fmt.Sprint(r.Config.Host, "/apis/", v1.GroupVersion, "/", resource), until: until, waiting: map[client.ObjectKey]bool{}}
	for _, name := range names {
		w.waiting[name] = true
	}
	// The list is only for its version, from which the watch sends no object that is there already.
	var list metav1.PartialObjectMetadataList
	r.Must(json.Unmarshal([]byte(r.get(w.client, w.url+"?limit=1")), &list))
	w.version = list.ResourceVersion
	opened := make(chan struct{})
	w.opened = sync.OnceFunc(func() { close(opened) })
	done := make(chan error, 1)
	go func() {
		defer cancel()
		var err error
		// The API server drops a watch that falls behind.
		for err == nil && len(w.waiting) > 0 {
			err = w.follow(ctx)
		}
		done <- err
	}()
	<-opened
	return func() []time.Time {
		r.T.Helper()
		if err := <-done; err != nil {
			r.T.Fatalf("still waiting for %d of %d: %v", len(w.waiting), len(names), err)
		}
		return w.times
	}
}

type watcher struct {
	client       *http.Client
	url, version string
	until        sign
	opened       func()
	waiting      map[client.ObjectKey]bool
	times        []time.Time
}

// follow reads one watch until it ends, or nothing is left to wait for.
func (w *watcher) follow(ctx context.Context) error {
	defer w.opened()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.url+"?watch=1&resourceVersion="+w.version, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept-Encoding", "identity")
	response, err := w.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	w.opened()
	events := bufio.NewScanner(response.Body)
	for len(w.waiting) > 0 && events.Scan() {
		if response.StatusCode != http.StatusOK || bytes.HasPrefix(events.Bytes(), []byte(`{"type":"ERROR"`)) {
			return fmt.Errorf("the watch failed: %s", events.Bytes())
		}
		if !bytes.Contains(events.Bytes(), []byte(w.until)) {
			continue
		}
		var event struct {
			Object struct {
				Metadata struct{ Namespace, Name, ResourceVersion string }
			}
		}
		if err := json.Unmarshal(events.Bytes(), &event); err != nil {
			return err
		}
		meta := event.Object.Metadata
		w.version = meta.ResourceVersion
		if name := (client.ObjectKey{Namespace: meta.Namespace, Name: meta.Name}); w.waiting[name] {
			delete(w.waiting, name)
			w.times = append(w.times, time.Now())
		}
	}
	return events.Err()
}
