package console

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/chandler-catalog/chandler/internal/actions"
)

// A class is a marketplace class with its display metadata and the path of its page.
type class struct {
	actions.ClassInfo
	actions.ClassDetails
	Href string
}

func (s *Server) classOf(req request, info actions.ClassInfo) class {
	return class{info, info.Details(), s.pagePath(req.namespace, "marketplace", info.Object.Namespace, info.Object.Name)}
}

// A chip is a filter that is a link.
type chip struct {
	link
	Count int
}

// withQuery returns the request's URL with some query parameters replaced. An empty value removes a parameter.
func (req request) withQuery(pairs ...string) string {
	query := req.URL.Query()
	query.Del("done")
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: req.URL.Path, RawQuery: query.Encode()}).String()
}

type marketplaceView struct {
	layoutData
	Query, Tag string
	Tags       []chip
	Classes    []class
	// Available counts the classes before any filter.
	Available int
	Caveats   []string
}

const shownTags = 10

func (s *Server) marketplace(req request) error {
	m, err := s.client.Marketplace(req.Context(), req.namespace)
	if err != nil {
		return err
	}
	page := marketplaceView{
		layoutData: s.layout(req, "marketplace", "Marketplace"), Query: req.FormValue("q"), Tag: strings.ToLower(req.FormValue("tag")),
		Available: len(m.Classes), Caveats: m.Caveats,
	}
	found, tagged := m.Search(page.Query), map[string]int{}
	for _, info := range found {
		own := map[string]bool{"": true}
		for _, tag := range info.Tags {
			if tag = strings.ToLower(tag); !own[tag] {
				own[tag] = true
				tagged[tag]++
			}
		}
		if own[page.Tag] {
			page.Classes = append(page.Classes, s.classOf(req, info))
		}
	}
	slices.SortStableFunc(page.Classes, func(a, b class) int { return cmp.Compare(strings.ToLower(a.Title), strings.ToLower(b.Title)) })
	tags := slices.SortedFunc(maps.Keys(tagged), func(a, b string) int { return cmp.Or(cmp.Compare(tagged[b], tagged[a]), cmp.Compare(a, b)) })
	if tags = tags[:min(len(tags), shownTags)]; page.Tag != "" && !slices.Contains(tags, page.Tag) {
		tags = append(tags, page.Tag)
	}
	page.Tags = []chip{{link{"All", req.withQuery("tag", ""), page.Tag == ""}, len(found)}}
	for _, tag := range tags {
		page.Tags = append(page.Tags, chip{link{tag, req.withQuery("tag", tag), tag == page.Tag}, tagged[tag]})
	}
	return s.show(req, page)
}

// findClass returns the class in the request's path.
func (s *Server) findClass(req request) (*actions.Marketplace, class, error) {
	m, err := s.client.Marketplace(req.Context(), req.namespace)
	if err != nil {
		return nil, class{}, err
	}
	for _, info := range m.Classes {
		if info.Object.Namespace == req.PathValue("brokerNamespace") && info.Object.Name == req.PathValue("class") {
			return m, s.classOf(req, info), nil
		}
	}
	return nil, class{}, notFoundError("this service is not on offer to namespace " + req.namespace)
}

type classView struct {
	layoutData
	Class   class
	Caveats []string
}

func (s *Server) class(req request) error {
	m, c, err := s.findClass(req)
	if err != nil {
		return err
	}
	return s.show(req, classView{s.layout(req, "class", c.Title, link{Label: "Marketplace", Href: s.pagePath(req.namespace, "marketplace")}), c, m.Caveats})
}

type namespacesView struct {
	layoutData
	// To is the section that a choice leads to.
	Query, To string
	Names     []string
	More      int
	// Unlisted means that the user may not list namespaces, and so must type a name.
	Unlisted bool
}

const shownNamespaces = 120

func (s *Server) namespaces(req request) error {
	page := namespacesView{layoutData: s.layout(req, "namespaces", "Namespaces"), Query: strings.TrimSpace(req.FormValue("q")), To: "marketplace"}
	if to := req.FormValue("to"); to == "instances" || to == "brokers" {
		page.To = to
	}
	names, err := s.client.Namespaces(req.Context())
	if page.Unlisted = apierrors.IsForbidden(err); page.Unlisted {
		names = []string{s.opts.Namespace, req.namespace}
		if checkNamespaceName(page.Query) == nil {
			names = append(names, page.Query)
		}
	} else if err != nil {
		return err
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !strings.Contains(name, strings.ToLower(page.Query)) })
	if req.FormValue("open") != "" && len(names) > 0 && (len(names) == 1 || names[0] == page.Query) {
		return s.redirect(req, s.pagePath(names[0], page.To), "")
	}
	page.Names, page.More = names[:min(len(names), shownNamespaces)], max(0, len(names)-shownNamespaces)
	return s.show(req, page)
}
