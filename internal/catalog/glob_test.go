package catalog_test

import (
	"testing"

	"github.com/chandler-catalog/chandler/internal/catalog"
)

func TestOnlyAStarIsSpecialInAPattern(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"*", "", true},
		{"postgres*", "postgresql", true},
		{"postgres*", "Postgresql", false},
		{"example.com/*", "example.com/a/b", true},
		{"*-ha", "db-ha-eu", false},
		{"a*b*c", "a-c-b-c", true},
		{"ab*ba", "aba", false},
		{"a*b*b", "ab", false},
		{"[a]?", "[a]?", true},
		{"[a]?", "ab", false},
	} {
		if got := catalog.MatchAny([]string{"other", c.pattern}, c.text); got != c.want {
			t.Errorf("%q against %q: got %v", c.pattern, c.text, got)
		}
	}
}
