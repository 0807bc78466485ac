// Package counter is a small service, and an osb.Provider that offers it.
package counter

import (
	"fmt"
	"net/http"
	"path"
	"sync"
)

// Provider keeps counters in memory, and serves them over HTTP.
type Provider struct {
	url string

	mu       sync.Mutex
	counters map[string]*counter // by instance id
	byToken  map[string]*counter
}

type counter struct {
	start, value int
	tokens       map[string]string // by binding id
}

// New returns a provider whose counters are served at url.
func New(url string) *Provider {
	return &Provider{url: url, counters: map[string]*counter{}, byToken: map[string]*counter{}}
}

// ServeHTTP gives the next number of the counter whose token ends the path.
func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.byToken[path.Base(r.URL.Path)]
	if c == nil {
		http.NotFound(w, r)
		return
	}
	fmt.Fprintln(w, c.value)
	c.value++
}
