package catalog

import (
	"regexp"
	"regexp/syntax"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A short pattern can compile to a hundred megabytes. One that passes these limits counts as foreign,
// and so is left to the broker, as is a whole schema whose patterns pass them together.
const (
	maxPattern = 4 << 10
	// maxPatternBytes is for all of one schema's patterns.
	maxPatternBytes = 4 << 20
	// instructionBytes is about what one instruction of a compiled pattern takes, without its runes.
	instructionBytes = 128
)

// patterns compiles the patterns of one schema.
type patterns struct {
	reading reading
	// known is needed because the library compiles a pattern once to check it and once to use it.
	known map[string]jsonschema.Regexp
	// wanted is what the patterns would take in all.
	wanted int
}

func (p *patterns) compile(pattern string) (jsonschema.Regexp, error) {
	if p.known[pattern] == nil {
		p.known[pattern] = foreignPattern{pattern, p.reading == hopeful}
		if size, ok := p.affords(pattern); ok {
			if re, err := regexp.Compile(pattern); err == nil {
				p.known[pattern] = sizedPattern{re, size}
			}
		}
	}
	return p.known[pattern], nil
}

func (p *patterns) affords(pattern string) (size int, ok bool) {
	if len(pattern) > maxPattern {
		return 0, false
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0, false
	}
	size = compiledSize(parsed)
	if size > maxPatternBytes {
		return 0, false
	}
	p.wanted += size
	return size, p.wanted <= maxPatternBytes
}

// A sizedPattern knows about how many bytes it takes.
type sizedPattern struct {
	*regexp.Regexp
	size int
}

// matchingSteps estimates what it costs to match a text, which at worst meets every instruction at every byte.
func matchingSteps(pattern jsonschema.Regexp, text string) int {
	sized, _ := pattern.(sizedPattern)
	return len(text) * (sized.size / instructionBytes) / 1024
}

// compiledSize estimates a pattern's bytes. Each round of a counted repeat is a copy.
func compiledSize(re *syntax.Regexp) int {
	size := instructionBytes + 4*len(re.Rune)
	if re.Op == syntax.OpLiteral {
		size = instructionBytes * len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += compiledSize(sub)
	}
	return min(size*max(re.Min, re.Max, 1), maxPatternBytes+1)
}
