// Package catalog turns a broker's catalog into classes and plans, finds them by the names that
// people use, and checks parameters against their schemas. It does no I/O.
package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// MaxPlans is the most plans, and the most services, that one catalog may hold.
const MaxPlans = 20_000

// Together these keep every object below etcd's 1.5 MiB, even if each byte needs a JSON escape.
const (
	maxIdentifier  = 1024
	maxVersion     = 256
	maxDescription = 4096
	maxTags        = 64
	maxTag         = 128
	maxWarnings    = 20
	maxWarning     = 512
)

// Entries are the classes and plans of one broker.
type Entries struct {
	Classes []*v1.ServiceClass
	Plans   []*v1.ServicePlan
}

// Imported is a catalog as objects.
type Imported struct {
	Entries
	// Warnings name what was left out. The same catalog always gives the same warnings.
	Warnings []string
}

// Import returns the objects that mirror a broker's catalog. Entries that are already stored keep
// their object names. It fails only for a catalog that is past the limits.
func Import(catalog osb.Catalog, broker types.NamespacedName, stored Entries) (Imported, error) {
	plans := 0
	for _, service := range catalog.Services {
		plans += len(service.Plans)
	}
	if plans > MaxPlans || len(catalog.Services) > MaxPlans {
		return Imported{}, fmt.Errorf("the catalog has %d services and %d plans, and the limit for each is %d; have the broker offer fewer, or split it into several brokers",
			len(catalog.Services), plans, MaxPlans)
	}
	im := importer{
		broker:     broker,
		classNames: namesOf(stored.Classes),
		planNames:  namesOf(stored.Plans),
		seen:       map[string]bool{},
		schemas:    map[string]schemaFindings{},
	}
	for i, service := range catalog.Services {
		im.addService(i, service)
	}
	for _, warning := range catalog.Warnings {
		im.warn("%s", warning)
	}
	return Imported{Entries: im.entries, Warnings: im.warnings()}, nil
}

type importer struct {
	broker                types.NamespacedName
	classNames, planNames names
	seen                  map[string]bool
	// schemas caches the result of checking each schema, since many plans have the same one.
	schemas map[string]schemaFindings

	entries Entries
	// Warnings about skipped entries are listed first, so that other warnings cannot crowd them out.
	skipped, otherWarnings []string
	warned                 int
}

func (im *importer) addService(index int, s osb.Service) {
	what := label("service", index, s.ID, s.Name)
	hash := identityHash(im.broker.Name, s.ID)
	if !im.accept(what, hash, s.ID, s.Name) {
		return
	}
	class := &v1.ServiceClass{
		ObjectMeta: metav1.ObjectMeta{Namespace: im.broker.Namespace, Name: im.classNames.name(hash, s.Name)},
		Spec: v1.ServiceClassSpec{
			Broker:               im.broker.Name,
			CatalogEntry:         v1.CatalogEntry{ID: s.ID, Name: s.Name},
			Description:          text.Clean(s.Description, maxDescription),
			Tags:                 im.tags(what, "tags", s.Tags),
			Requires:             im.tags(what, "requires", s.Requires),
			InstancesRetrievable: s.InstancesRetrievable,
			BindingsRetrievable:  s.BindingsRetrievable,
			AllowContextUpdates:  s.AllowContextUpdates,
			Metadata:             im.metadata(what, s.Metadata),
		},
	}
	for i, p := range s.Plans {
		if im.addPlan(label("plan", i, p.ID, p.Name)+" of "+what, &s, p) {
			class.Status.Plans++
		}
	}
	if class.Status.Plans == 0 {
		im.warn("%s has no usable plan", what)
	}
	im.entries.Classes = append(im.entries.Classes, class)
}

func (im *importer) addPlan(what string, s *osb.Service, p osb.Plan) bool {
	hash := identityHash(im.broker.Name, s.ID, p.ID)
	if !im.accept(what, hash, p.ID, p.Name) {
		return false
	}
	im.entries.Plans = append(im.entries.Plans, &v1.ServicePlan{
		ObjectMeta: metav1.ObjectMeta{Namespace: im.broker.Namespace, Name: im.planNames.name(hash, s.Name+"-"+p.Name)},
		Spec: v1.ServicePlanSpec{
			Broker:                im.broker.Name,
			Class:                 v1.CatalogEntry{ID: s.ID, Name: s.Name},
			CatalogEntry:          v1.CatalogEntry{ID: p.ID, Name: p.Name},
			Description:           text.Clean(p.Description, maxDescription),
			Free:                  *cmp.Or(p.Free, new(true)),
			Bindable:              *cmp.Or(p.Bindable, &s.Bindable),
			Updateable:            *cmp.Or(p.PlanUpdateable, &s.PlanUpdateable),
			BindingRotatable:      p.BindingRotatable,
			MaximumPollingSeconds: max(p.MaximumPollingDuration, 0),
			Maintenance:           im.maintenance(what, p.MaintenanceInfo),
			Schemas: v1.PlanSchemas{
				Create: im.schema(what, "create", p.Schemas.Instance.Create),
				Update: im.schema(what, "update", p.Schemas.Instance.Update),
				Bind:   im.schema(what, "bind", p.Schemas.Binding.Create),
			},
			Metadata: im.metadata(what, p.Metadata),
		},
	})
	return true
}

// accept reports whether an entry can be stored with its exact id and name, and warns about one that cannot.
func (im *importer) accept(what, hash, id, name string) bool {
	var fault string
	switch {
	case id == "":
		fault = "it has no id"
	case name == "":
		fault = "it has no name"
	case len(id) > maxIdentifier || len(name) > maxIdentifier:
		fault = fmt.Sprintf("its id or name is longer than %d bytes", maxIdentifier)
	case !utf8.ValidString(id) || !utf8.ValidString(name):
		fault = "its id or name is not UTF-8"
	case im.seen[hash]:
		fault = "an earlier entry has the same id, " + quote(id)
	default:
		im.seen[hash] = true
		return true
	}
	im.addWarning(&im.skipped, "%s was skipped: %s", what, fault)
	return false
}

func label(kind string, index int, id, name string) string {
	switch {
	case name != "":
		return kind + " " + quote(name)
	case id != "":
		return kind + " with id " + quote(id)
	}
	return fmt.Sprintf("%s number %d", kind, index+1)
}

func (im *importer) tags(what, field string, words []string) []string {
	if len(words) > maxTags {
		im.warn("%s: only the first %d of its %d %s were kept", what, maxTags, len(words), field)
		words = words[:maxTags]
	}
	var kept []string
	for _, word := range words {
		if word = text.Clean(word, maxTag); word != "" {
			kept = append(kept, word)
		}
	}
	return kept
}

func (im *importer) maintenance(what string, info *osb.MaintenanceInfo) *v1.PlanMaintenance {
	if info == nil {
		return nil
	}
	if info.Version == "" || len(info.Version) > maxVersion || !utf8.ValidString(info.Version) {
		im.warn("%s: maintenance_info was left out: it needs a version of 1 to %d bytes", what, maxVersion)
		return nil
	}
	return &v1.PlanMaintenance{Version: info.Version, Description: text.Clean(info.Description, maxDescription)}
}

func (im *importer) schema(what, use string, schema osb.Schema) string {
	if absent(schema.Parameters) {
		return ""
	}
	var compact bytes.Buffer
	if json.Compact(&compact, schema.Parameters) != nil {
		im.warn("%s: its %s schema is not used: it is not JSON", what, use)
		return ""
	}
	source := strings.ToValidUTF8(compact.String(), "\uFFFD")
	found, known := im.schemas[source]
	if !known {
		found = inspect(source)
		// The cache may hold thousands of schemas, and a warning has room for only a few rules.
		found.impossible = slices.Clone(found.impossible[:min(len(found.impossible), maxChoices)])
		im.schemas[source] = found
	}
	if len(found.impossible) > 0 {
		im.warn("%s: a rule of its %s schema is not enforced, because no value can meet it: %s", what, use, strings.Join(found.impossible, "; "))
	}
	err := found.err
	// An invalid schema is not enforced, but is kept because forms can still list its fields.
	if errors.Is(err, errBreaksDraft) && strings.Contains(source, `"properties":{"`) {
		im.warn("%s: its %s schema is not enforced: %v", what, use, err)
	} else if err != nil {
		im.warn("%s: its %s schema is not used: %v", what, use, err)
		return ""
	}
	return source
}

func absent(raw json.RawMessage) bool {
	raw = bytes.TrimSpace(raw)
	return len(raw) == 0 || string(raw) == "null"
}

func (im *importer) warn(format string, args ...any) {
	im.addWarning(&im.otherWarnings, format, args...)
}

func (im *importer) addWarning(list *[]string, format string, args ...any) {
	im.warned++
	if len(*list) < maxWarnings {
		*list = append(*list, text.Clean(fmt.Sprintf(format, args...), maxWarning))
	}
}

func (im *importer) warnings() []string {
	all := slices.Concat(im.skipped, im.otherWarnings)
	if im.warned > maxWarnings {
		return append(all[:maxWarnings], fmt.Sprintf("and %d more", im.warned-maxWarnings))
	}
	return all
}
