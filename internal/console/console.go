// Package console serves the catalog to a browser on loopback. It reads and writes only through package actions, so it has
// the rights of that package's client.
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
	// Renewed is called with a new address when a browser presents one that has already been used.
	Renewed func(address string)
}

// A Server is a console whose port is open.
type Server struct {
	client        *actions.Client
	opts          Options
	listener      net.Listener
	auth          *authSecrets
	pages         map[string]*template.Template
	instanceCache *actions.InstanceCache
	// warnings holds the caveats of the last change, until the next page has shown them.
	warnings atomic.Pointer[[]string]
}

// Listen opens the console's port. The caller must then call [Server.Serve].
func Listen(ctx context.Context, client *actions.Client, opts Options) (*Server, error) {
	host, _, err := net.SplitHostPort(opts.Listen)
	if err != nil || !isLoopback(host) {
		return nil, fmt.Errorf("cannot listen on %q: the console acts with your rights, so it takes only a loopback address and a port, "+
			"such as 127.0.0.1:8080; to reach it from elsewhere, use ssh -L", opts.Listen)
	}
	s := &Server{client: client, opts: opts}
	s.auth = &authSecrets{base: "/" + strings.ToLower(rand.Text()[:12]), token: rand.Text(), session: rand.Text(), csrf: rand.Text()}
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
	return "http://" + s.listener.Addr().String() + s.auth.base + "/?token=" + s.auth.currentToken()
}

const (
	headerTimeout = 10 * time.Second
	// A change that is under way gets this long to finish when the console stops.
	stopGrace = 2 * time.Second
)

// Serve serves requests until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.instanceCache = s.client.InstanceCache(ctx)
	server := &http.Server{Handler: s.requireAuth(s.routes()), ReadHeaderTimeout: headerTimeout}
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

// A request is one HTTP request for a page, with its response writer.
type request struct {
	*http.Request
	w         http.ResponseWriter
	namespace string
	// section is the tab that the page is under.
	section string
}

func (req request) posted() bool { return req.Method == http.MethodPost }

// fromScript reports whether the script of an open page sent the request.
func (req request) fromScript() bool { return req.Header.Get("Console-Script") != "" }

// ref names the object in the request's path.
func (req request) ref(kind actions.Kind) actions.Ref {
	return actions.Ref{Kind: kind, Namespace: req.namespace, Name: req.PathValue("name")}
}

// A handler writes the response, or returns the error to show in its place.
type handler func(req request) error

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(methods, path, section string, h handler) {
		for method := range strings.FieldsSeq(methods) {
			mux.HandleFunc(method+" "+s.auth.base+path, s.serve(section, h))
		}
	}
	const (
		market, instances, brokers = "marketplace", "instances", "brokers"

		class    = "/ns/{ns}/marketplace/{brokerNamespace}/{class}"
		instance = "/ns/{ns}/instances/{name}"
		binding  = "/ns/{ns}/bindings/{name}"
	)
	route("GET", "/{$}", market, func(req request) error { return s.redirect(req, s.pagePath(req.namespace, market), "") })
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
	route("POST", "/ns/{ns}/brokers/{brokerNamespace}/{name}/refresh", brokers, s.refresh)
	route("GET", "/", "", func(request) error { return notFoundError("the console has no such page") })
	return mux
}

func (s *Server) serve(section string, h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			// Closing the tab must not interrupt a change that takes several steps.
			r = r.WithContext(context.WithoutCancel(r.Context()))
		}
		req := request{r, w, s.opts.Namespace, section}
		if named := r.PathValue("ns"); named != "" {
			if err := checkNamespaceName(named); err != nil {
				s.showProblem(req, err)
				return
			}
			req.namespace = named
		}
		if err := h(req); err != nil {
			s.showProblem(req, err)
		}
	}
}

func checkNamespaceName(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return notFoundError(fmt.Sprintf("%q cannot be a namespace, whose name has only lower-case letters, digits and '-'", name))
	}
	return nil
}

// pagePath returns the path of a page.
func (s *Server) pagePath(namespace string, segments ...string) string {
	path := s.auth.base + "/ns/" + url.PathEscape(namespace)
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// redirect sends the browser to a page, which shows a toast if done is set.
func (s *Server) redirect(req request, path string, done outcome) error {
	if done != "" {
		path += "?done=" + string(done)
	}
	http.Redirect(req.w, req.Request, path, http.StatusSeeOther)
	return nil
}
