package catalog

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	maxChoices = 12
	maxQuoted  = 100
)

// quote makes text from a user or a broker safe and short enough for a message.
func quote(s string) string { return strconv.Quote(shorten(s)) }

func shorten(s string) string {
	if len(s) <= maxQuoted {
		return s
	}
	return strings.ToValidUTF8(s[:maxQuoted], "") + "…"
}

// join lists the first few items, and counts the rest.
func join(items []string, separator string) string {
	if len(items) <= maxChoices {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:maxChoices], separator), separator, len(items)-maxChoices)
}

func sortedSet(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// choices lists names in a stable order.
func choices(names []string) string { return join(collect(sortedSet(names), quote), ", ") }

// Suggestion returns `; did you mean "x"?` for the name that ref is most likely a typo of, or else ".".
func Suggestion(ref string, names []string) string {
	ref = strings.ToLower(shorten(ref))
	best, least := "", 0
	for _, name := range sortedSet(names) {
		folded := strings.ToLower(shorten(name))
		distance := levenshtein.ComputeDistance(ref, folded)
		near := distance <= max(2, len(ref)/3) && distance < len(ref) || len(ref) >= 3 && strings.Contains(folded, ref)
		if near && (best == "" || distance < least) {
			best, least = name, distance
		}
	}
	if best == "" {
		return "."
	}
	return "; did you mean " + quote(best) + "?"
}

var plainWord = regexp.MustCompile(`^[\w.][-\w.]*$`)

// ShellWord writes a name as one word of a command that a person may paste.
func ShellWord(name string) string {
	if name = shorten(name); plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
