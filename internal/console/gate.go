package console

import (
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

const (
	sessionCookie = "chandler-console"
	maxFormBytes  = 1 << 20

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// A gate holds the console's secrets, which are new for each run.
type gate struct {
	// base is the path above all pages. Browsers share a host's cookies among its ports, so only a
	// path that others cannot know keeps the session from the other servers on this machine.
	base          string
	session, csrf string

	mu sync.Mutex
	// token lets the next browser in. untold says that nobody has been given it yet.
	token  string
	untold bool
}

func (g *gate) currentToken() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.token
}

// redeem uses up a token. For a wrong one, it says whether its successor is now to be told.
func (g *gate) redeem(token string) (ok, tell bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if same(token, g.token) {
		g.token, g.untold = rand.Text(), true
		return true, false
	}
	tell, g.untold = g.untold, false
	return false, tell
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// guard lets through only what the admitted browser sent from the console's own pages.
func (s *Server) guard(next http.Handler) http.Handler {
	static := http.FileServerFS(staticFiles)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		origin := r.Header.Get("Origin")
		switch {
		// Any port will do, since a tunnel may change it.
		case !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "The console answers only at a loopback address.", http.StatusMisdirectedRequest)
		case origin != "" && origin != "http://"+r.Host:
			http.Error(w, "The console takes no requests from other sites.", http.StatusForbidden)
		case strings.HasPrefix(r.URL.Path, "/static/"):
			static.ServeHTTP(w, r)
		case s.admit(w, r) && s.genuine(w, r):
			next.ServeHTTP(w, r)
		}
	})
}

// admit reports whether the request has the session. If not, it has answered.
func (s *Server) admit(w http.ResponseWriter, r *http.Request) bool {
	under := strings.HasPrefix(r.URL.Path, s.gate.base+"/")
	for _, cookie := range r.CookiesNamed(sessionCookie) {
		if under && same(cookie.Value, s.gate.session) {
			return true
		}
	}
	locked := problem{Icon: "lock", Heading: "This console is locked", Message: "Open the address that chandler console printed in your terminal."}
	if token := r.URL.Query().Get("token"); under && token != "" && r.Method == http.MethodGet {
		ok, tell := s.gate.redeem(token)
		if ok {
			http.SetCookie(w, &http.Cookie{ //nolint:gosec // Not every browser keeps a Secure cookie from loopback.
				Name: sessionCookie, Value: s.gate.session, Path: s.gate.base + "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
			})
			http.Redirect(w, r, s.gate.base+"/", http.StatusSeeOther)
			return false
		}
		if tell && s.opts.Renewed != nil {
			s.opts.Renewed(s.Address())
		}
		locked.Heading, locked.Message = "This address no longer works", "Each address lets one browser in. The newest is in your terminal."
	}
	locked.frame = frame{Title: "Locked", Page: "problem", Locked: true}
	s.write(w, http.StatusUnauthorized, locked)
	return false
}

// genuine reports whether a request that may change something came from one of the console's
// forms. If not, it has answered.
func (s *Server) genuine(w http.ResponseWriter, r *http.Request) bool {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return true
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		http.Error(w, "The form cannot be read. It may hold up to 1 MiB.", http.StatusBadRequest)
		return false
	}
	if !same(r.PostForm.Get("csrf"), s.gate.csrf) {
		http.Error(w, "The form is not one of this console's. Reload the page.", http.StatusForbidden)
		return false
	}
	return true
}
