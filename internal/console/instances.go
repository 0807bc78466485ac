package console

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chandler-catalog/chandler/internal/actions"
)

const (
	pageSize = 50
	// A list that takes longer than this to load is shown as loading, and filled in when it has come.
	listPatience = 120 * time.Millisecond
)

type instancesView struct {
	frame
	Query, Phase string
	// All says that every namespace is listed. Scopes switch that.
	All            bool
	Scopes         []link
	Phases         []chip
	Loading        bool
	Lines          []*actions.InstanceLine
	Total, Matches int
	// First and Last number the lines that are shown.
	First, Last    int
	Previous, Next string
}

func (s *Server) instances(v visit) error {
	page := instancesView{frame: s.frame(v, "instances", "Instances"), Query: v.FormValue("q"), Phase: v.FormValue("state"), All: v.FormValue("all") != ""}
	page.Poll = true
	page.Scopes = []link{{v.namespace, v.withQuery("all", "", "page", ""), !page.All}, {"All namespaces", v.withQuery("all", "1", "page", ""), page.All}}
	namespace := v.namespace
	if page.All {
		namespace = ""
	}
	// The script has a page to show meanwhile, so it can wait.
	ctx, cancel := v.Context(), func() {}
	if !v.byScript() {
		ctx, cancel = context.WithTimeout(ctx, listPatience)
	}
	defer cancel()
	lines, err := s.instanceCache.List(ctx, namespace)
	if page.Loading = err != nil && ctx.Err() != nil; err != nil && !page.Loading {
		return err
	}
	page.fill(v, lines)
	return s.show(v, page)
}

// fill filters the lines, and takes the page that the visit asks for.
func (page *instancesView) fill(v visit, lines []*actions.InstanceLine) {
	terms, found, inPhase := strings.Fields(strings.ToLower(page.Query)), 0, map[actions.Phase]int{}
	var matches []*actions.InstanceLine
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
	page.Phases = []chip{{link{"All", v.withQuery("state", "", "page", ""), page.Phase == ""}, found}}
	for _, phase := range []actions.Phase{actions.Ready, actions.Working, actions.Stalled} {
		name := string(phase)
		page.Phases = append(page.Phases, chip{link{name, v.withQuery("state", name, "page", ""), page.Phase == name}, inPhase[phase]})
	}
	number, _ := strconv.Atoi(v.FormValue("page")) // What is not a number is the first page.
	number = max(1, min(number, (len(matches)+pageSize-1)/pageSize))
	page.Total, page.Matches = len(lines), len(matches)
	page.First, page.Last = (number-1)*pageSize+1, min(number*pageSize, len(matches))
	page.Lines = matches[page.First-1 : page.Last]
	if number > 1 {
		page.Previous = v.withQuery("page", strconv.Itoa(number-1))
	}
	if page.Last < len(matches) {
		page.Next = v.withQuery("page", strconv.Itoa(number+1))
	}
}

// pageOf returns the path of an instance's page.
func (s *Server) pageOf(instance actions.Ref) string {
	return s.at(instance.Namespace, "instances", instance.Name)
}

// trailTo leads to a page below an instance's.
func (s *Server) trailTo(instance actions.Ref) []link {
	return []link{{Label: "Instances", Href: s.at(instance.Namespace, "instances")}, {Label: instance.Name, Href: s.pageOf(instance)}}
}

type instanceView struct {
	frame
	Instance *actions.Overview
}

const shownEvents = 30

func (s *Server) instance(v visit) error {
	o, err := s.client.Overview(v.Context(), v.ref(actions.Instance))
	if err != nil {
		return err
	}
	o.History = o.History[:min(len(o.History), shownEvents)]
	page := instanceView{s.frame(v, "instance", o.Name, s.trailTo(o.Ref)[0]), o}
	page.Poll = true
	return s.show(v, page)
}
