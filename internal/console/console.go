// Package console serves the catalog to a browser on loopback. It only shows what package actions
// reads and passes on what a person asks for, so it has the rights of that package's client.
package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/chandler-catalog/chandler/internal/actions"
)

// Options configure a console.
type Options struct {
	// Listen is a loopback address. Port 0 picks a free one.
	Listen string
	// Namespace is the one that opens first. Context names the cluster in the page's header.
	Namespace, Context string
	// Renewed is given a new address after a browser has come with one that was used already.
	Renewed func(address string)
}

// A Server is a console that listens.
type Server struct {
	client        *actions.Client
	opts          Options
	listener      net.Listener
	gate          *gate
	pages         map[string]*template.Template
	instanceCache *actions.InstanceCache
	// warnings are those of the last change, until the page that follows it has shown them.
	warnings atomic.Pointer[[]string]
}

// Listen opens the console's port. The caller must go on to [Server.Serve].
func Listen(ctx context.Context, client *actions.Client, opts Options) (*Server, error) {
	host, _, err := net.SplitHostPort(opts.Listen)
	if err != nil || !isLoopback(host) {
		return nil, fmt.Errorf("cannot listen on %q: the console acts with your rights, so it takes only a loopback address and a port, "+
			"such as 127.0.0.1:8080; to reach it from elsewhere, use ssh -L", opts.Listen)
	}
	s := &Server{client: client, opts: opts}
	s.gate = &gate{base: "/" + strings.ToLower(rand.Text()[:12]), token: rand.Text(), session: rand.Text(), csrf: rand.Text()}
	if s.pages, err = parsePages(s.functions()); err != nil {
		return nil, err
	}
	if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", opts.Listen); err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return s, nil
}

// Address returns the URL that lets one browser in.
func (s *Server) Address() string {
	return "http://" + s.listener.Addr().String() + s.gate.base + "/?token=" + s.gate.currentToken()
}

const (
	headerTimeout = 10 * time.Second
	// A change that is under way gets this long to finish when the console stops.
	stopGrace = 2 * time.Second
)

// Serve answers until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.instanceCache = s.client.InstanceCache(ctx)
	server := &http.Server{Handler: s.guard(s.routes()), ReadHeaderTimeout: headerTimeout}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	grace, stop := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer stop()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}

// A visit is one request for a page.
type visit struct {
	*http.Request
	w         http.ResponseWriter
	namespace string
	// section is the tab that the page is under.
	section string
}

func (v visit) posted() bool { return v.Method == http.MethodPost }

// byScript reports whether the request is that of a page which is open already.
func (v visit) byScript() bool { return v.Header.Get("Console-Script") != "" }

// ref names the object in the request's path.
func (v visit) ref(kind actions.Kind) actions.Ref {
	return actions.Ref{Kind: kind, Namespace: v.namespace, Name: v.PathValue("name")}
}

// A handler answers a visit, or returns the error to show in its place.
type handler func(v visit) error

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(methods, path, section string, h handler) {
		for method := range strings.FieldsSeq(methods) {
			mux.HandleFunc(method+" "+s.gate.base+path, s.answer(section, h))
		}
	}
	const (
		market, instances, brokers = "marketplace", "instances", "brokers"

		class    = "/ns/{ns}/marketplace/{home}/{class}"
		instance = "/ns/{ns}/instances/{name}"
		binding  = "/ns/{ns}/bindings/{name}"
	)
	route("GET", "/{$}", market, func(v visit) error { return s.redirect(v, s.at(v.namespace, market), "") })
	route("GET", "/ns/{ns}/namespaces", "", s.namespaces)
	route("GET", "/ns/{ns}/marketplace", market, s.marketplace)
	route("GET", class, market, s.class)
	route("GET POST", class+"/{plan}", market, s.order)
	route("GET", "/ns/{ns}/instances", instances, s.instances)
	route("GET", instance, instances, s.instance)
	route("GET POST", instance+"/change", instances, s.change)
	route("GET POST", instance+"/bind", instances, s.bind)
	route("GET POST", instance+"/upgrade", instances, s.upgrade)
	route("GET POST", instance+"/delete", instances, s.delete(actions.Instance))
	route("POST", instance+"/retry", instances, s.retry(actions.Instance))
	route("GET POST", binding+"/rotate", instances, s.rotate)
	route("GET POST", binding+"/delete", instances, s.delete(actions.Binding))
	route("POST", binding+"/retry", instances, s.retry(actions.Binding))
	route("POST", binding+"/credentials", instances, s.credentials)
	route("GET", "/ns/{ns}/brokers", brokers, s.brokers)
	route("POST", "/ns/{ns}/brokers/{home}/{name}/refresh", brokers, s.refresh)
	route("GET", "/", "", func(visit) error { return absentError("the console has no such page") })
	return mux
}

func (s *Server) answer(section string, h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			// A closed tab must not cut a change of several steps in two.
			r = r.WithContext(context.WithoutCancel(r.Context()))
		}
		v := visit{r, w, s.opts.Namespace, section}
		if named := r.PathValue("ns"); named != "" {
			if err := namespaceFault(named); err != nil {
				s.showProblem(v, err)
				return
			}
			v.namespace = named
		}
		if err := h(v); err != nil {
			s.showProblem(v, err)
		}
	}
}

func namespaceFault(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return absentError(fmt.Sprintf("%q cannot be a namespace, whose name has only lower-case letters, digits and '-'", name))
	}
	return nil
}

// at returns the path of a page.
func (s *Server) at(namespace string, segments ...string) string {
	path := s.gate.base + "/ns/" + url.PathEscape(namespace)
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// redirect sends the browser to a page, which may then say what was done.
func (s *Server) redirect(v visit, path string, done outcome) error {
	if done != "" {
		path += "?done=" + string(done)
	}
	http.Redirect(v.w, v.Request, path, http.StatusSeeOther)
	return nil
}
