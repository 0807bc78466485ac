package actions

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/text"
)

// sharedNames returns a finding for each other API group, such as servicebinding.io, that has a resource with the name of one of
// Chandler's. kubectl then picks one of the two without asking, so a command with the short name can delete the wrong object.
func (d *doctor) sharedNames(ctx context.Context) ([]Finding, error) {
	api, err := discovery.NewDiscoveryClientForConfig(d.client.config)
	if err != nil {
		return nil, err
	}
	// A group that does not answer is no fault of Chandler's.
	lists, err := api.ServerPreferredResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, explain(err, "list the cluster's kinds", "a cluster admin")
	}
	names := map[string][]string{}
	for _, list := range lists {
		group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
		for _, resource := range list.APIResources {
			names[group] = append(names[group], resource.Name)
		}
	}
	var findings []Finding
	for group, theirs := range names {
		shared := slices.DeleteFunc(slices.Sorted(slices.Values(theirs)), func(name string) bool { return !slices.Contains(names[v1.GroupVersion.Group], name) })
		if group != v1.GroupVersion.Group && len(shared) > 0 {
			findings = append(findings, Finding{
				Severity: Warning, Kind: "APIGroup", Name: group, Reason: "AmbiguousName",
				Message: "it also has " + text.ShortList(shared) + ", so a kubectl command with that name alone may act on either group's objects",
				Cure:    "Write full names, such as " + shared[0] + "." + v1.GroupVersion.Group + " and " + shared[0] + "." + group + ", in commands and scripts",
			})
		}
	}
	slices.SortFunc(findings, func(a, b Finding) int { return strings.Compare(a.Name, b.Name) })
	return findings, nil
}
