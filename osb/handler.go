package osb

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/chandler-catalog/chandler/internal/text"
)

// HandlerOptions say who may call a handler. With no credentials, and without AllowAnonymous,
// it refuses every request.
type HandlerOptions struct {
	// Username and Password admit callers by basic authentication. Both must be set.
	Username, Password string
	// Token admits callers that bear it.
	Token string
	// AllowAnonymous admits every caller. It has no effect when any of the fields above is set.
	AllowAnonymous bool
	// Logger receives the failures whose causes callers are not told. Nil means [slog.Default].
	Logger *slog.Logger
}

// NewHandler serves p as a broker under /v2. Use [http.StripPrefix] to serve it below a prefix.
//
// An [*Error] from p is sent with the status that a [Client] reads as the same [Kind]. Any other
// error, and a panic, is logged and answered with a bare 500. Updates are refused with 422 unless
// p is an [Updater], and fetches with 400 unless it is an [InstanceFetcher] or [BindingFetcher].
//
// A reply leaves out the fields that the caller's API version does not have, so p can always give all that it knows.
// Only this package's [Client] is always sent everything.
//
// If p is an [InstanceFetcher], a bind is refused with 400 when its service and plan are neither in the catalog nor the
// instance's own. To tell, the handler asks p for its catalog before each bind. Any other p must check the ids itself.
//
// When a request does not accept incomplete work and p cannot finish at once, p must start nothing
// and fail with [CodeAsyncRequired]. Returning [Accepted] then is answered with 500, because a
// refusal would tell the platform that there is nothing to clean up.
func NewHandler(p Provider, opts HandlerOptions) http.Handler {
	opts.AllowAnonymous = opts.AllowAnonymous && opts.Username+opts.Password+opts.Token == ""
	opts.Username, opts.Password = text.TrimCredential(opts.Username), text.TrimCredential(opts.Password)
	opts.Token = text.TrimCredential(strings.TrimSpace(opts.Token))
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	h := &handler{provider: p, opts: opts}
	if !opts.AllowAnonymous && !h.takesBasic() && opts.Token == "" {
		opts.Logger.Error("The broker refuses every request: set Username and Password, Token or AllowAnonymous")
	}
	return h
}

type handler struct {
	provider Provider
	opts     HandlerOptions
}

// exchange is one request to a handler, and the means to answer it.
type exchange struct {
	w        http.ResponseWriter
	r        *http.Request
	provider Provider
	version  version
	ref      Ref
	query    url.Values
	async    bool
}

// routes holds the methods of each path, with a star for an id.
var routes = map[string]map[string]func(*exchange) error{
	"v2/catalog": {http.MethodGet: (*exchange).catalog},
	"v2/service_instances/*": {
		http.MethodPut:    (*exchange).provision,
		http.MethodPatch:  (*exchange).update,
		http.MethodGet:    (*exchange).fetchInstance,
		http.MethodDelete: (*exchange).delete,
	},
	"v2/service_instances/*/last_operation": {http.MethodGet: (*exchange).poll},
	"v2/service_instances/*/service_bindings/*": {
		http.MethodPut:    (*exchange).bind,
		http.MethodGet:    (*exchange).fetchBinding,
		http.MethodDelete: (*exchange).delete,
	},
	"v2/service_instances/*/service_bindings/*/last_operation": {http.MethodGet: (*exchange).poll},
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, provider: h.provider}
	if id := r.Header.Get(headerIdentity); id != "" {
		w.Header().Set(headerIdentity, id)
	}
	defer func() {
		if v := recover(); v != nil {
			h.fail(x, fmt.Errorf("panic: %v", v), slog.String("stack", string(debug.Stack())))
		}
	}()
	if err := h.serve(x); err != nil {
		h.fail(x, err)
	}
}

func (h *handler) serve(x *exchange) error {
	if !h.admits(x.r) {
		return Errorf(Unauthorized, "the credentials are missing or wrong")
	}
	var ok bool
	if x.version, ok = parseVersion(x.r.Header.Get(headerVersion)); !ok {
		return Errorf(VersionRefused, "the %s header must name a 2.x version, such as %s", headerVersion, newestVersion)
	}
	methods := routes[x.readPath()]
	if methods == nil {
		return Errorf(NotFound, "the path is not part of the Open Service Broker API")
	}
	serve := methods[x.r.Method]
	if serve == nil {
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		x.w.Header().Set("Allow", allowed)
		return &Error{Kind: Refused, Status: http.StatusMethodNotAllowed, Description: "the path takes only " + allowed}
	}
	if err := x.readQuery(); err != nil {
		return err
	}
	if err := x.readIdentity(); err != nil {
		return err
	}
	return serve(x)
}

func (h *handler) takesBasic() bool { return h.opts.Username != "" && h.opts.Password != "" }

func (h *handler) admits(r *http.Request) bool {
	if h.opts.AllowAnonymous {
		return true
	}
	if user, password, ok := r.BasicAuth(); ok {
		return h.takesBasic() && constantTimeEqual(user, h.opts.Username)&constantTimeEqual(password, h.opts.Password) == 1
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return h.opts.Token != "" && strings.EqualFold(scheme, "Bearer") && constantTimeEqual(token, h.opts.Token) == 1
}

// constantTimeEqual returns 1 if a equals b. It compares digests, so that its time does not reveal a length.
func constantTimeEqual(a, b string) int {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:])
}

// readPath takes the ids from the path and returns its key in routes. Unlike [http.ServeMux] it never
// redirects to a cleaner path, which could turn the deletion of a binding into that of its instance.
func (x *exchange) readPath() string {
	segments := strings.Split(strings.TrimPrefix(x.r.URL.EscapedPath(), "/"), "/")
	for i, id := range []*string{&x.ref.InstanceID, &x.ref.BindingID} {
		if at := 2 + 2*i; at < len(segments) {
			var err error
			if *id, err = url.PathUnescape(segments[at]); err != nil || *id == "" {
				return ""
			}
			segments[at] = "*"
		}
	}
	return strings.Join(segments, "/")
}

func (x *exchange) readQuery() (err error) {
	if x.query, err = url.ParseQuery(x.r.URL.RawQuery); err != nil {
		return Errorf(Refused, "the query is not properly percent-encoded")
	}
	x.ref.ServiceID, x.ref.PlanID = x.query.Get("service_id"), x.query.Get("plan_id")
	switch strings.ToLower(x.query.Get("accepts_incomplete")) {
	case "true":
		x.async = true
	case "false", "":
	default:
		return Errorf(Refused, "accepts_incomplete must be true or false")
	}
	return nil
}
