package osb

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/chandler-catalog/chandler/internal/text"
)

// ParseCatalog reads a catalog as leniently as a [Client] does. A mistyped field, or an entry
// that is no object, is left out and named in the catalog's Warnings. Entries with no id or name
// are kept, for the caller to judge.
//
// It fails if data is not a JSON object with a list of services, or is past a limit: 32 MiB,
// 20,000 plans or services, or 100 levels of nesting.
func ParseCatalog(data []byte) (Catalog, error) {
	catalog, err := readCatalog(data, maxCatalogBytes)
	if err != nil {
		return Catalog{}, fmt.Errorf("the catalog %w", err)
	}
	return catalog, nil
}

func readCatalog(data []byte, limit int) (Catalog, error) {
	root, err := parseObject(data, limit)
	if err != nil {
		return Catalog{}, err
	}
	// Reading some other document as an empty catalog would withdraw every plan.
	switch services, ok := root.fields["services"]; {
	case !ok:
		return Catalog{}, errors.New(`has no "services" list`)
	case typeOf(services) == jsonNull:
		root.warnings.addf("services is null, and was read as an empty list")
	case typeOf(services) != jsonArray:
		return Catalog{}, fmt.Errorf(`has %s for "services", where a list is expected`, typeOf(services))
	case !utf8.Valid(services):
		root.warnings.addf("the catalog is not in UTF-8, so some characters were replaced; save it as UTF-8")
		root.fields["services"] = bytes.ToValidUTF8(services, []byte("\uFFFD"))
	}

	var catalog Catalog
	plans := 0
	for i, raw := range root.elements("services") {
		if i == maxPlans {
			return Catalog{}, fmt.Errorf("has more services than the limit of %d", maxPlans)
		}
		entry, ok := catalogEntry(root, "service", i, raw)
		if !ok {
			continue
		}
		service := readService(entry)
		// The plans are counted before they are parsed, which costs far more, since a catalog that is too large is fetched repeatedly.
		var listed []json.RawMessage
		for _, raw := range entry.elements("plans") {
			if plans++; plans > maxPlans {
				return Catalog{}, fmt.Errorf("has more plans than the limit of %d", maxPlans)
			}
			listed = append(listed, raw)
		}
		for j, raw := range listed {
			if plan, ok := catalogEntry(entry, "plan", j, raw); ok {
				service.Plans = append(service.Plans, readPlan(plan))
			}
		}
		if len(service.Plans) == 0 {
			root.warnings.addf("%sthere are no plans", entry.path)
		}
		catalog.Services = append(catalog.Services, service)
	}
	catalog.Warnings = root.warnings.list()
	return catalog, nil
}

// catalogEntry opens a service or plan, and labels it by its name, its id or else its position.
func catalogEntry(parent object, noun string, index int, raw json.RawMessage) (object, bool) {
	label := fmt.Sprintf("%s number %d", noun, index+1)
	if !parent.is(label, raw, jsonObject) {
		return object{}, false
	}
	entry := parent.child(raw, "")
	for _, field := range []string{"name", "id"} {
		if s := text.Clean(unquote(entry.fields[field]), 80); s != "" {
			label = fmt.Sprintf("%s %q", noun, s)
			break
		}
	}
	entry.path = parent.path + label + ": "
	return entry, true
}

func warnIfMissing(o object, names ...string) {
	for _, name := range names {
		if !o.has(name) {
			o.warnings.addf("%s%s is missing", o.path, name)
		}
	}
}

func readService(o object) Service {
	warnIfMissing(o, "description", "bindable")
	return Service{
		ID:                   o.string("id"),
		Name:                 o.string("name"),
		Description:          o.string("description"),
		Tags:                 o.strings("tags"),
		Requires:             o.strings("requires"),
		Bindable:             o.bool("bindable", false),
		PlanUpdateable:       o.bool("plan_updateable", false),
		InstancesRetrievable: o.bool("instances_retrievable", false),
		BindingsRetrievable:  o.bool("bindings_retrievable", false),
		AllowContextUpdates:  o.bool("allow_context_updates", false),
		Metadata:             readDisplayMetadata(o),
	}
}

func readPlan(o object) Plan {
	warnIfMissing(o, "description")
	schemas := o.object("schemas")
	instance := schemas.object("service_instance")
	schema := func(parent object, action string) Schema {
		return Schema{Parameters: parent.object(action).raw("parameters", jsonObject)}
	}
	return Plan{
		ID:                     o.string("id"),
		Name:                   o.string("name"),
		Description:            o.string("description"),
		Free:                   o.optionalBool("free"),
		Bindable:               o.optionalBool("bindable"),
		PlanUpdateable:         o.optionalBool("plan_updateable"),
		BindingRotatable:       o.bool("binding_rotatable", false),
		MaximumPollingDuration: readSeconds(o, "maximum_polling_duration"),
		MaintenanceInfo:        readMaintenanceInfo(o),
		Metadata:               readDisplayMetadata(o),
		Schemas: Schemas{
			Instance: InstanceSchemas{Create: schema(instance, "create"), Update: schema(instance, "update")},
			Binding:  BindingSchemas{Create: schema(schemas.object("service_binding"), "create")},
		},
	}
}

// readDisplayMetadata keeps metadata as it is, except for a dashboard_client that was misplaced there.
func readDisplayMetadata(o object) json.RawMessage {
	raw := o.raw("metadata", jsonObject)
	if !bytes.Contains(raw, []byte(`"dashboard_client"`)) {
		return raw
	}
	fields := o.child(raw, "").fields
	delete(fields, "dashboard_client")
	raw, _ = encode(fields) // These values were just decoded.
	return raw
}

// readSeconds reads a count of seconds that fits a time.Duration, and zero for no limit.
func readSeconds(o object, name string) int64 {
	raw := o.raw(name, jsonNumber)
	if raw == nil {
		return 0
	}
	seconds, err := strconv.ParseFloat(string(raw), 64)
	if err != nil || seconds != math.Trunc(seconds) || seconds > math.MaxInt32 {
		o.drop(name, fmt.Sprintf("is not a whole number of seconds up to %d", math.MaxInt32))
		return 0
	}
	return int64(max(seconds, 0))
}

func readMaintenanceInfo(o object) *MaintenanceInfo {
	fields := o.object("maintenance_info")
	info := MaintenanceInfo{Version: fields.string("version"), Description: fields.string("description")}
	if info.Version != "" {
		return &info
	}
	if len(fields.fields) > 0 {
		o.drop("maintenance_info", "has no version")
	}
	return nil
}
