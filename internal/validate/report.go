package validate

import (
	"fmt"
	"slices"

	"github.com/chandler-catalog/chandler/internal/actions"
)

// A Finding is one error or warning.
type Finding struct {
	File string `json:"file"`
	// Line is 0 if the finding concerns the whole file.
	Line     int              `json:"line,omitempty"`
	Severity actions.Severity `json:"severity"`
	// Object has the form "ServiceInstance shop/orders". It is empty for text that is not an object.
	Object  string `json:"object,omitempty"`
	Message string `json:"message"`
}

// A Report is the outcome of a check.
type Report struct {
	// Checked counts Chandler's objects, and Skipped the others.
	Checked int `json:"checked"`
	Skipped int `json:"skipped"`
	// Findings are in the order of their files and lines.
	Findings []Finding `json:"findings"`
	// Caveats say what could not be checked.
	Caveats []string `json:"caveats,omitempty"`
}

func (r *Report) caveat(format string, args ...any) {
	if caveat := fmt.Sprintf(format, args...); !slices.Contains(r.Caveats, caveat) {
		r.Caveats = append(r.Caveats, caveat)
	}
}
