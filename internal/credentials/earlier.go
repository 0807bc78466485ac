package credentials

import (
	"regexp"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// tolerantForms are the ways in which `chandler migrate` writes the look-up of a key that may be missing.
var tolerantForms = []struct {
	pattern *regexp.Regexp
	strict  string
}{
	{regexp.MustCompile(` \| optional }}`), " }}"},
	{regexp.MustCompile(`\{\{ optional \((.*?)\) \(.*?\) }}`), "{{ $1 }}"},
	{regexp.MustCompile(`(?s)\{\{ if ne \(get (.*?)\) nil }}.*\{\{ end }}`), "{{ index $1 }}"},
}

// sameTransform reports whether a template is the one that a migration applied. Earlier releases wrote a transform as a
// look-up that fails on a missing key, so a manifest that is converted again has the same transform in other words.
func sameTransform(applied, now v1.SecretTemplate) bool {
	strict := string(now)
	for _, form := range tolerantForms {
		strict = form.pattern.ReplaceAllString(strict, form.strict)
	}
	return applied == now || string(applied) == strict
}
