package compat

import (
	"slices"
	"strings"
	"testing"
)

// A surface lists what users and their programs rely on, such as flags or fields.
type surface map[feature]bool

// A feature is one true sentence, such as "chandler get --output" "has the shorthand -o".
type feature struct{ subject, claim string }

// A field that stops restricting its type or its values still offers each that it had.
const (
	hasType  = "may be of type "
	hasValue = "may have the value "
	anything = "(any)"
)

func (s surface) add(subject string, claims ...string) {
	for _, claim := range claims {
		s[feature{subject, claim}] = true
	}
}

func (s surface) offers(f feature) bool {
	for _, prefix := range []string{hasType, hasValue} {
		if strings.HasPrefix(f.claim, prefix) && s[feature{f.subject, prefix + anything}] {
			return true
		}
	}
	return s[f]
}

// removedFrom returns, in order, the features of an older surface that this one lacks.
func (s surface) removedFrom(older surface) (removed []string) {
	for f := range older {
		if !s.offers(f) {
			removed = append(removed, f.subject+" "+f.claim)
		}
	}
	slices.Sort(removed)
	return removed
}

// wantKept fails the test on a removal. The samples must be in the release's list, so that a lister that
// has stopped finding things does not pass for a lack of removals.
func wantKept(t testing.TB, released, current surface, samples ...feature) {
	t.Helper()
	for _, sample := range samples {
		if !released[sample] {
			t.Errorf("the list of the release is incomplete, since it does not say: %s %s", sample.subject, sample.claim)
		}
	}
	if removed := current.removedFrom(released); len(removed) > 0 {
		t.Errorf("these were true of the release, and no longer are. Put them back, since users rely on them:\n  %s", strings.Join(removed, "\n  "))
	}
	t.Logf("the release has %d features, and today's build has %d", len(released), len(current))
}

// Metrics are compared during the upgrade, since only a running controller shows them.
func TestNothingThatAReleaseOfferedIsRemoved(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release build) {
		for name, part := range map[string]struct {
			list    func(*testing.T, build) surface
			samples []feature
		}{
			"commands": {listCommands, []feature{
				{"chandler broker postgres", "is a command"},
				{"chandler get --output", "has the shorthand -o"},
				{"chandler get --output", "takes a value"},
				{"chandler controller --install-types", "is a switch"},
			}},
			"kinds": {listKinds, []feature{
				{"ServiceInstance", "has the short name si"},
				{"ServiceInstance v1 .spec.shareWith[].namespace", hasType + "string"},
				{"ServiceBinding v1 .spec.secret.template.*", hasType + "string"},
				{"ServiceBinding v1 .spec.deletionPolicy", hasValue + `"Retain"`},
				{"ServiceInstance v1 .spec.plan", "is optional"},
			}},
			"chart values": {listChartValues, []feature{
				{"value .logLevel", hasValue + `"debug"`},
				{"value .postgres.resources.limits.*", hasType + "number"},
			}},
			"condition reasons": {listReasons, []feature{{"PlanNotFound", "is a reason"}, {"CatalogStored", "is a reason"}}},
			"console routes":    {listRoutes, []feature{{"/ns/{}/instances/{}/delete", "answers POST"}}},
		} {
			t.Run(name, func(t *testing.T) { wantKept(t, part.list(t, release), part.list(t, today(t)), part.samples...) })
		}
	})
}

func TestOnlyANarrowerSchemaCountsAsARemoval(t *testing.T) {
	const before = `{type: object, properties: {size: {type: string, enum: [S, M]}, note: {type: string}}}`
	for after, want := range map[string][]string{
		`{type: object, properties: {size: {type: string, enum: [S, M, L]}, note: {type: string}, more: {type: string}}}`: nil,
		`{type: object, properties: {size: {type: string}, note: {}}}`:                                                    nil,
		`{type: object, properties: {size: {type: string, enum: [S]}, note: {type: string}}}`:                             {`.size may have the value "M"`},
		`{type: object, properties: {size: {type: string, enum: [S, M]}, note: {type: integer}}}`:                         {".note may be of type string"},
		`{type: object, properties: {size: {type: string, enum: [S, M]}, note: {type: string, enum: [a]}}}`:               {".note may have the value (any)"},
		`{type: object, required: [note], properties: {size: {type: string, enum: [S, M]}, note: {type: string}}}`:        {".note is optional"},
		`{type: object, properties: {note: {type: string}}}`: {
			".size is optional", ".size may be of type string", `.size may have the value "M"`, `.size may have the value "S"`,
		},
	} {
		list := func(text string) surface {
			s, root := surface{}, decode[schema](t, []byte(text))
			s.addSchema("", root, root)
			return s
		}
		if got := list(after).removedFrom(list(before)); !slices.Equal(got, want) {
			t.Errorf("%s removes %q, want %q", after, got, want)
		}
	}
}
