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

// A class is an offer with the addresses of its pages.
type class struct {
	actions.ClassOffer
	actions.Brochure
	Href string
}

func (s *Server) classOf(v visit, offer actions.ClassOffer) class {
	return class{offer, offer.Brochure(), s.at(v.namespace, "marketplace", offer.Object.Namespace, offer.Object.Name)}
}

// A chip is a filter that is a link.
type chip struct {
	link
	Count int
}

// withQuery returns the visit's page with some of its query replaced. The empty value removes a key.
func (v visit) withQuery(pairs ...string) string {
	query := v.URL.Query()
	query.Del("done")
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: v.URL.Path, RawQuery: query.Encode()}).String()
}

type marketplaceView struct {
	frame
	Query, Tag string
	Tags       []chip
	Classes    []class
	// Offered counts the classes before any filter.
	Offered int
	Caveats []string
}

const shownTags = 10

func (s *Server) marketplace(v visit) error {
	m, err := s.client.Marketplace(v.Context(), v.namespace)
	if err != nil {
		return err
	}
	page := marketplaceView{
		frame: s.frame(v, "marketplace", "Marketplace"), Query: v.FormValue("q"), Tag: strings.ToLower(v.FormValue("tag")),
		Offered: len(m.Classes), Caveats: m.Caveats,
	}
	found, tagged := m.Search(page.Query), map[string]int{}
	for _, offer := range found {
		own := map[string]bool{"": true}
		for _, tag := range offer.Tags {
			if tag = strings.ToLower(tag); !own[tag] {
				own[tag] = true
				tagged[tag]++
			}
		}
		if own[page.Tag] {
			page.Classes = append(page.Classes, s.classOf(v, offer))
		}
	}
	slices.SortStableFunc(page.Classes, func(a, b class) int { return cmp.Compare(strings.ToLower(a.Title), strings.ToLower(b.Title)) })
	tags := slices.SortedFunc(maps.Keys(tagged), func(a, b string) int { return cmp.Or(cmp.Compare(tagged[b], tagged[a]), cmp.Compare(a, b)) })
	if tags = tags[:min(len(tags), shownTags)]; page.Tag != "" && !slices.Contains(tags, page.Tag) {
		tags = append(tags, page.Tag)
	}
	page.Tags = []chip{{link{"All", v.withQuery("tag", ""), page.Tag == ""}, len(found)}}
	for _, tag := range tags {
		page.Tags = append(page.Tags, chip{link{tag, v.withQuery("tag", tag), tag == page.Tag}, tagged[tag]})
	}
	return s.show(v, page)
}

// findClass returns the class in the visit's path.
func (s *Server) findClass(v visit) (*actions.Marketplace, class, error) {
	m, err := s.client.Marketplace(v.Context(), v.namespace)
	if err != nil {
		return nil, class{}, err
	}
	for _, offer := range m.Classes {
		if offer.Object.Namespace == v.PathValue("home") && offer.Object.Name == v.PathValue("class") {
			return m, s.classOf(v, offer), nil
		}
	}
	return nil, class{}, absentError("this service is not on offer to namespace " + v.namespace)
}

type classView struct {
	frame
	Class   class
	Caveats []string
}

func (s *Server) class(v visit) error {
	m, c, err := s.findClass(v)
	if err != nil {
		return err
	}
	return s.show(v, classView{s.frame(v, "class", c.Title, link{Label: "Marketplace", Href: s.at(v.namespace, "marketplace")}), c, m.Caveats})
}

type namespacesView struct {
	frame
	// To is the section that a choice leads to.
	Query, To string
	Names     []string
	More      int
	// Unlisted says that the namespaces may not be listed, so that one must be typed.
	Unlisted bool
}

const shownNamespaces = 120

func (s *Server) namespaces(v visit) error {
	page := namespacesView{frame: s.frame(v, "namespaces", "Namespaces"), Query: strings.TrimSpace(v.FormValue("q")), To: "marketplace"}
	if to := v.FormValue("to"); to == "instances" || to == "brokers" {
		page.To = to
	}
	names, err := s.client.Namespaces(v.Context())
	if page.Unlisted = apierrors.IsForbidden(err); page.Unlisted {
		names = []string{s.opts.Namespace, v.namespace}
		if namespaceFault(page.Query) == nil {
			names = append(names, page.Query)
		}
	} else if err != nil {
		return err
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !strings.Contains(name, strings.ToLower(page.Query)) })
	if v.FormValue("open") != "" && len(names) > 0 && (len(names) == 1 || names[0] == page.Query) {
		return s.redirect(v, s.at(names[0], page.To), "")
	}
	page.Names, page.More = names[:min(len(names), shownNamespaces)], max(0, len(names)-shownNamespaces)
	return s.show(v, page)
}
