package console

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
)

const (
	pageSize = 50
	// If a list takes longer than this to load, the page shows a placeholder, and the script fills it in later.
	listTimeout = 120 * time.Millisecond
)

type instancesView struct {
	layoutData
	Query, Phase string
	// All means that every namespace is listed. Scopes are the links that switch it.
	All            bool
	Scopes         []link
	Phases         []chip
	Loading        bool
	Lines          []*actions.InstanceSummary
	Total, Matches int
	// First and Last number the lines that are shown.
	First, Last    int
	Previous, Next string
}

func (s *Server) instances(req request) error {
	page := instancesView{layoutData: s.layout(req, "instances", "Instances"), Query: req.FormValue("q"), Phase: req.FormValue("state"), All: req.FormValue("all") != ""}
	page.Poll = true
	page.Scopes = []link{{req.namespace, req.withQuery("all", "", "page", ""), !page.All}, {"All namespaces", req.withQuery("all", "1", "page", ""), page.All}}
	namespace := req.namespace
	if page.All {
		namespace = ""
	}
	// The script's requests can wait, because the browser already shows a page.
	ctx, cancel := req.Context(), func() {}
	if !req.fromScript() {
		ctx, cancel = context.WithTimeout(ctx, listTimeout)
	}
	defer cancel()
	lines, err := s.instanceCache.List(ctx, namespace)
	if page.Loading = err != nil && ctx.Err() != nil; err != nil && !page.Loading {
		return err
	}
	page.fill(req, lines)
	return s.show(req, page)
}

// fill filters the instances, and selects the page of them that the request asks for.
func (page *instancesView) fill(req request, lines []*actions.InstanceSummary) {
	terms, found, inPhase := strings.Fields(strings.ToLower(page.Query)), 0, map[actions.Phase]int{}
	var matches []*actions.InstanceSummary
	for _, line := range lines {
		about := line.Name + " " + line.Class + " " + line.Plan
		if page.All {
			about += " " + line.Namespace
		}
		if slices.ContainsFunc(terms, func(term string) bool { return !strings.Contains(strings.ToLower(about), term) }) {
			continue
		}
		found++
		if inPhase[line.State.Phase]++; page.Phase == "" || page.Phase == string(line.State.Phase) {
			matches = append(matches, line)
		}
	}
	page.Phases = []chip{{link{"All", req.withQuery("state", "", "page", ""), page.Phase == ""}, found}}
	for _, phase := range []actions.Phase{actions.Ready, actions.Working, actions.Stalled} {
		name := string(phase)
		page.Phases = append(page.Phases, chip{link{name, req.withQuery("state", name, "page", ""), page.Phase == name}, inPhase[phase]})
	}
	number, _ := strconv.Atoi(req.FormValue("page")) // What is not a number is the first page.
	number = max(1, min(number, (len(matches)+pageSize-1)/pageSize))
	page.Total, page.Matches = len(lines), len(matches)
	page.First, page.Last = (number-1)*pageSize+1, min(number*pageSize, len(matches))
	page.Lines = matches[page.First-1 : page.Last]
	if number > 1 {
		page.Previous = req.withQuery("page", strconv.Itoa(number-1))
	}
	if page.Last < len(matches) {
		page.Next = req.withQuery("page", strconv.Itoa(number+1))
	}
}

// pageOf returns the path of an instance's page.
func (s *Server) pageOf(instance actions.Ref) string {
	return s.pagePath(instance.Namespace, "instances", instance.Name)
}

// trailTo returns the breadcrumbs for a page below an instance's.
func (s *Server) trailTo(instance actions.Ref) []link {
	return []link{{Label: "Instances", Href: s.pagePath(instance.Namespace, "instances")}, {Label: instance.Name, Href: s.pageOf(instance)}}
}

type instanceView struct {
	layoutData
	Instance *actions.Overview
}

const shownEvents = 30

func (s *Server) instance(req request) error {
	o, err := s.client.Overview(req.Context(), req.ref(actions.Instance))
	if err != nil {
		return err
	}
	o.History = o.History[:min(len(o.History), shownEvents)]
	page := instanceView{s.layout(req, "instance", o.Name, s.trailTo(o.Ref)[0]), o}
	page.Poll = true
	return s.show(req, page)
}

type credentialsView struct {
	layoutData
	Secret  string
	Entries []credential
}

type credential struct {
	Key, Value string
	// Encoded means that the value is not text, and is shown in base64.
	Encoded bool
}

func (s *Server) credentials(req request) error {
	obj, err := s.client.Get(req.Context(), req.ref(actions.Binding))
	if err != nil {
		return err
	}
	binding := obj.(*v1.ServiceBinding)
	data, err := s.client.Credentials(req.Context(), binding)
	if err != nil {
		return err
	}
	page := credentialsView{layoutData: s.layout(req, "credentials", "Credentials of "+binding.Name, s.trailTo(instanceOf(obj))...), Secret: binding.Status.Binding.Name}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		entry := credential{key, string(data[key]), !utf8.Valid(data[key]) || slices.Contains(data[key], 0)}
		if entry.Encoded {
			entry.Value = base64.StdEncoding.EncodeToString(data[key])
		}
		page.Entries = append(page.Entries, entry)
	}
	return s.show(req, page)
}

func (s *Server) retry(kind actions.Kind) handler {
	return func(req request) error {
		obj, err := s.client.Get(req.Context(), req.ref(kind))
		if err != nil {
			return err
		}
		if err := s.client.Retry(req.Context(), req.ref(kind)); err != nil {
			return err
		}
		return s.redirect(req, s.pageOf(instanceOf(obj)), retrying)
	}
}
