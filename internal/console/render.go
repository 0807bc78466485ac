package console

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var (
	//go:embed static
	staticFiles embed.FS
	//go:embed templates
	templateFiles embed.FS
)

// parsePages joins each page's template with the layout and the shared parts.
func parsePages(functions template.FuncMap) (map[string]*template.Template, error) {
	shared, err := template.New("").Funcs(functions).ParseFS(templateFiles, "templates/shared/*.html")
	if err != nil {
		return nil, err
	}
	names, err := fs.Glob(templateFiles, "templates/*.html")
	if err != nil {
		return nil, err
	}
	pages := map[string]*template.Template{}
	for _, name := range names {
		page, err := shared.Clone()
		if err != nil {
			return nil, err
		}
		if pages[strings.TrimSuffix(path.Base(name), ".html")], err = page.ParseFS(templateFiles, name); err != nil {
			return nil, err
		}
	}
	return pages, nil
}

// layoutData is what the layout template needs. Each page's view embeds it.
type layoutData struct {
	// Page names the template.
	Page, Title        string
	Context, Namespace string
	Section            string
	Trail              []link
	// Toast reports the change that was just made, and Warnings are its caveats.
	Toast    string
	Warnings []string
	// Poll makes the browser keep the page current. Offline means that the cluster is unreachable.
	Poll, Offline bool
	// Locked leaves out everything that only a logged-in browser may see.
	Locked bool
}

type link struct {
	Label, Href string
	Current     bool
}

type view interface{ page() string }

func (f layoutData) page() string { return f.Page }

// An outcome is a change that was made. A URL carries only its name, so that a link cannot inject text into a page.
type outcome string

const (
	ordered   outcome = "ordered"
	changed   outcome = "changed"
	unchanged outcome = "unchanged"
	bound     outcome = "bound"
	upgrading outcome = "upgrading"
	rotating  outcome = "rotating"
	retrying  outcome = "retrying"
	refreshed outcome = "refreshing"
	deleting  outcome = "deleting"
)

var toasts = map[outcome]string{
	ordered: "Order placed", changed: "Change requested", unchanged: "There was nothing to change", bound: "Binding requested",
	upgrading: "Upgrade requested", rotating: "New credentials requested", retrying: "Trying again",
	refreshed: "Refreshing the catalog", deleting: "Deletion requested",
}

func (s *Server) layout(req request, page, title string, trail ...link) layoutData {
	f := layoutData{
		Page: page, Title: title, Context: s.opts.Context, Namespace: req.namespace, Section: req.section,
		Trail: trail, Toast: toasts[outcome(req.URL.Query().Get("done"))],
	}
	if f.Toast != "" && !req.fromScript() {
		if warnings := s.warnings.Swap(nil); warnings != nil {
			f.Warnings = *warnings
		}
	}
	return f
}

func (s *Server) show(req request, page view) error {
	s.write(req.w, http.StatusOK, page)
	return nil
}

func (s *Server) write(w http.ResponseWriter, status int, page view) {
	var body bytes.Buffer
	if err := s.pages[page.page()].ExecuteTemplate(&body, "layout", page); err != nil {
		http.Error(w, "The page cannot be drawn: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // An error means that the browser has disconnected.
}

// A notFoundError means that there is no page at a path.
type notFoundError string

func (e notFoundError) Error() string { return string(e) }

// A problem is shown in place of a page.
type problem struct {
	layoutData
	Icon, Heading, Message string
}

func (s *Server) showProblem(req request, err error) {
	p := problem{Icon: "alert", Heading: "That did not work", Message: sentence(err.Error())}
	status, offline := http.StatusConflict, false
	_, absent := errors.AsType[notFoundError](err)
	_, unreachable := errors.AsType[*url.Error](err)
	switch {
	case absent || apierrors.IsNotFound(err):
		status, p.Icon, p.Heading = http.StatusNotFound, "compass", "Nothing here"
	case apierrors.IsForbidden(err):
		status, p.Icon, p.Heading = http.StatusForbidden, "lock", "Not allowed"
	case apierrors.IsUnauthorized(err):
		status, p.Icon, p.Heading = http.StatusBadGateway, "lock", "Your login has ended"
	case unreachable || apierrors.IsServiceUnavailable(err):
		status, offline, p.Icon, p.Heading = http.StatusBadGateway, true, "unplug", "Disconnected"
	}
	p.layoutData = s.layout(req, "problem", p.Heading)
	p.Poll, p.Offline = !req.posted() && (offline || status == http.StatusForbidden), offline
	// The script reads the error from the page, and the browser would log an error status as a script failure.
	if req.fromScript() {
		status = http.StatusOK
	}
	s.write(req.w, status, p)
}
