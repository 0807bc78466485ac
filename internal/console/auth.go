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

// authSecrets holds the console's secrets, which are new for each run.
type authSecrets struct {
	// base is the random path prefix of all pages. Browsers share a host's cookies among its ports, so only a secret path
	// keeps the session cookie from other servers on this machine.
	base          string
	session, csrf string

	mu sync.Mutex
	// token logs in the next browser. unannounced means that it has not been printed yet.
	token       string
	unannounced bool
}

func (g *authSecrets) currentToken() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.token
}

// redeem accepts a token once, and replaces it. For a wrong token, it reports whether the current one should now be printed.
func (g *authSecrets) redeem(token string) (ok, announce bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if constantTimeEqual(token, g.token) {
		g.token, g.unannounced = rand.Text(), true
		return true, false
	}
	announce, g.unannounced = g.unannounced, false
	return false, announce
}

func constantTimeEqual(a, b string) bool {
	return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// requireAuth passes on only the requests that the logged-in browser sent from the console's own pages.
func (s *Server) requireAuth(next http.Handler) http.Handler {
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
		case s.checkSession(w, r) && s.checkCSRF(w, r):
			next.ServeHTTP(w, r)
		}
	})
}

// checkSession reports whether the request has the session cookie. If not, it has written the response.
func (s *Server) checkSession(w http.ResponseWriter, r *http.Request) bool {
	under := strings.HasPrefix(r.URL.Path, s.auth.base+"/")
	for _, cookie := range r.CookiesNamed(sessionCookie) {
		if under && constantTimeEqual(cookie.Value, s.auth.session) {
			return true
		}
	}
	locked := problem{Icon: "lock", Heading: "This console is locked", Message: "Open the address that chandler console printed in your terminal."}
	if token := r.URL.Query().Get("token"); under && token != "" && r.Method == http.MethodGet {
		ok, announce := s.auth.redeem(token)
		if ok {
			http.SetCookie(w, &http.Cookie{ //nolint:gosec // Not every browser keeps a Secure cookie from loopback.
				Name: sessionCookie, Value: s.auth.session, Path: s.auth.base + "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
			})
			http.Redirect(w, r, s.auth.base+"/", http.StatusSeeOther)
			return false
		}
		if announce && s.opts.Renewed != nil {
			s.opts.Renewed(s.Address())
		}
		locked.Heading, locked.Message = "This address no longer works", "Each address lets one browser in. The newest is in your terminal."
	}
	locked.layoutData = layoutData{Title: "Locked", Page: "problem", Locked: true}
	s.write(w, http.StatusUnauthorized, locked)
	return false
}

// checkCSRF reports whether the request only reads, or came from one of the console's forms. If not, it has written the response.
func (s *Server) checkCSRF(w http.ResponseWriter, r *http.Request) bool {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return true
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		http.Error(w, "The form cannot be read. It may hold up to 1 MiB.", http.StatusBadRequest)
		return false
	}
	if !constantTimeEqual(r.PostForm.Get("csrf"), s.auth.csrf) {
		http.Error(w, "The form is not one of this console's. Reload the page.", http.StatusForbidden)
		return false
	}
	return true
}
