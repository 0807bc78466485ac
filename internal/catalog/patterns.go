package catalog

import (
	"regexp"
	"regexp/syntax"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A short pattern can compile to a hundred megabytes. One that exceeds these limits is treated as unsupported, and is
// left for the broker to check. So is a whole schema whose patterns exceed them together.
const (
	maxPattern = 4 << 10
	// maxPatternBytes is for all of one schema's patterns.
	maxPatternBytes = 4 << 20
	// instructionBytes is about what one instruction of a compiled pattern takes, without its runes.
	instructionBytes = 128
)

// patterns compiles the patterns of one schema.
type patterns struct {
	strictness strictness
	// known is needed because the library compiles a pattern once to check it and once to use it.
	known map[string]jsonschema.Regexp
	// totalBytes is the memory that the patterns would take together.
	totalBytes int
}

func (p *patterns) compile(pattern string) (jsonschema.Regexp, error) {
	if p.known[pattern] == nil {
		p.known[pattern] = unsupportedPattern{pattern, p.strictness == lenient}
		if size, ok := p.reserve(pattern); ok {
			if re, err := regexp.Compile(pattern); err == nil {
				p.known[pattern] = sizedPattern{re, size}
			}
		}
	}
	return p.known[pattern], nil
}

func (p *patterns) reserve(pattern string) (size int, ok bool) {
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
	p.totalBytes += size
	return size, p.totalBytes <= maxPatternBytes
}

// A sizedPattern knows about how many bytes it takes.
type sizedPattern struct {
	*regexp.Regexp
	size int
}

// matchingSteps estimates the cost of matching a text. At worst, every instruction runs for every byte.
func matchingSteps(pattern jsonschema.Regexp, text string) int {
	sized, _ := pattern.(sizedPattern)
	return len(text) * (sized.size / instructionBytes) / 1024
}

// compiledSize estimates a compiled pattern's size in bytes. A counted repeat is compiled as that many copies.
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

// An unsupportedPattern replaces a pattern that Go cannot run. It matches everything, or nothing.
type unsupportedPattern struct {
	source  string
	matches bool
}

func (p unsupportedPattern) String() string { return p.source }

func (p unsupportedPattern) MatchString(string) bool { return p.matches }
