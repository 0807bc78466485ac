package check

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/osb"
)

var friendlyName = regexp.MustCompile(`^[\pL\pN.-]*$`)

// A feature is a value of requires, with the field of a binding that needs it.
type feature struct{ name, field string }

var features = []feature{
	{"syslog_drain", "syslog_drain_url"}, {"route_forwarding", "route_service_url"}, {"volume_mount", "volume_mounts"},
}

// entry is what services and plans have in common.
type entry struct{ label, id, name, description string }

func serviceEntry(s osb.Service) entry {
	return entry{fmt.Sprintf("service %.80q", cmp.Or(s.Name, s.ID)), s.ID, s.Name, s.Description}
}

func planEntry(s osb.Service, p osb.Plan) entry {
	return entry{fmt.Sprintf("%s: plan %.80q", serviceEntry(s).label, cmp.Or(p.Name, p.ID)), p.ID, p.Name, p.Description}
}

func (c *checker) checkCatalog(offered osb.Catalog) {
	for _, warning := range offered.Warnings {
		c.expect(catalogFields, false, "%s", warning)
	}
	// Each map holds the label of the first entry that had the key.
	serviceIDs, planIDs, serviceNames := map[string]string{}, map[string]string{}, map[string]string{}
	schemas := schemaFaults{}
	for _, s := range offered.Services {
		service := serviceEntry(s)
		c.checkEntry(service, serviceIDs, serviceNames, offered.Warnings)
		for _, name := range s.Requires {
			known := slices.ContainsFunc(features, func(f feature) bool { return f.name == name })
			c.expect(catalogFields, known, "%s: requires has %.80q, which is not syslog_drain, route_forwarding or volume_mount", service.label, name)
		}
		planNames := map[string]string{}
		for _, p := range s.Plans {
			plan := planEntry(s, p)
			c.checkEntry(plan, planIDs, planNames, offered.Warnings)
			if info := p.MaintenanceInfo; info != nil {
				_, err := semver.Parse(info.Version)
				c.expect(catalogFields, err == nil, "%s: maintenance_info.version is %.80q, which is no semantic version such as 1.2.0", plan.label, info.Version)
			}
			c.checkSchema(plan.label+": its create schema", p.Schemas.Instance.Create, schemas)
			c.checkSchema(plan.label+": its update schema", p.Schemas.Instance.Update, schemas)
			c.checkSchema(plan.label+": its bind schema", p.Schemas.Binding.Create, schemas)
		}
	}
}

func (c *checker) checkEntry(e entry, ids, names map[string]string, reported []string) {
	for _, field := range [][2]string{{"id", e.id}, {"name", e.name}, {"description", e.description}} {
		alreadyReported := slices.ContainsFunc(reported, func(w string) bool { return strings.HasPrefix(w, e.label+": "+field[0]+" ") })
		c.expect(catalogFields, field[1] != "" || alreadyReported, "%s: %s is missing or empty", e.label, field[0])
	}
	c.expect(catalogUnique, e.id == "" || ids[e.id] == "", "%s has the same id as %s", e.label, ids[e.id])
	c.expect(catalogUnique, e.name == "" || names[e.name] == "", "%s is listed twice under that name", e.label)
	ids[e.id], names[e.name] = cmp.Or(ids[e.id], e.label), e.label
	c.expect(catalogNames, friendlyName.MatchString(e.name), "%s has other characters in its name", e.label)
}

// checkStableIDs finds ids that the broker generates again for each request, or in each replica.
func (c *checker) checkStableIDs(ctx context.Context, first osb.Catalog) {
	second, r := c.fetchCatalog(ctx, "a second GET /v2/catalog")
	if !c.expect(catalogReply, r.err == nil, "%s", r) {
		return
	}
	labels, ids := map[string]bool{}, map[string]bool{}
	for _, e := range entries(first) {
		labels[e.label], ids[e.id] = true, true
	}
	for _, e := range entries(second) {
		c.expect(catalogStable, ids[e.id] || !labels[e.label], "%s had another id in the second of two replies", e.label)
	}
}

func entries(offered osb.Catalog) (all []entry) {
	for _, s := range offered.Services {
		all = append(all, serviceEntry(s))
		for _, p := range s.Plans {
			all = append(all, planEntry(s, p))
		}
	}
	return all
}

// pick returns the one item that a flag names. Where there is only one, it need not be named.
func pick[T osb.Service | osb.Plan](flag, ref string, items []T, describe func(T) entry) (found T, err error) {
	var names []string
	var matches []T
	for _, item := range items {
		e := describe(item)
		if ref != "" && e.id == ref {
			return item, nil
		}
		if names = append(names, e.name); ref == "" || e.name == ref {
			matches = append(matches, item)
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(items) == 0:
		return found, fmt.Errorf("the catalog has nothing for %s to name", flag)
	case ref == "":
		return found, fmt.Errorf("the catalog has several services; choose one with %s: %s", flag, strings.Join(names, ", "))
	case len(matches) > 1:
		return found, fmt.Errorf("%s %q fits %d entries of the catalog; give an id", flag, ref, len(matches))
	}
	return found, fmt.Errorf("%s %q is not in the catalog%s It has: %s", flag, ref, catalog.Suggestion(ref, names), strings.Join(names, ", "))
}
