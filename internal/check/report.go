package check

import (
	"fmt"
	"slices"

	"github.com/chandler-catalog/chandler/internal/text"
)

const (
	reportVersion = 1
	// maxPerRule keeps a mistake that is repeated in a thousand plans from burying the other findings.
	maxPerRule = 10
	maxSeen    = 1024
)

// Severity says how much a finding matters.
type Severity string

const (
	// Error breaks a requirement of the standard, or makes a platform lose or leak a resource.
	Error Severity = "error"
	// Warning departs from a recommendation.
	Warning Severity = "warning"
)

// Report is the result of a check. Its JSON is the command's output, so fields are only ever added.
type Report struct {
	Version int `json:"version"`
	// APIVersion is the one that the broker accepted.
	APIVersion string `json:"apiVersion,omitempty"`
	// Passed holds the ids of the rules that were tried and never broken.
	Passed   []string  `json:"passed"`
	Findings []Finding `json:"findings"`
	// Skipped says what was not tried, and why.
	Skipped []string   `json:"skipped"`
	Left    []Leftover `json:"left"`
	// Stopped says why the check ended early, if it did.
	Stopped string `json:"stopped,omitempty"`
}

// Finding is one departure from a rule.
type Finding struct {
	ID        string   `json:"id"`
	Severity  Severity `json:"severity"`
	Rule      string   `json:"rule"`
	Seen      string   `json:"seen"`
	Fix       string   `json:"fix"`
	Reference string   `json:"reference"`
}

// Leftover is an instance or a binding that the check made, and that may still exist.
type Leftover struct {
	InstanceID string `json:"instanceID"`
	BindingID  string `json:"bindingID,omitempty"`
	ServiceID  string `json:"serviceID"`
	PlanID     string `json:"planID"`
	Reason     string `json:"reason"`
}

// Count returns the number of findings of a severity.
func (r *Report) Count(severity Severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// expect records that a rule was tested, and adds a finding unless held is true. It returns held.
func (c *checker) expect(r rule, held bool, format string, args ...any) bool {
	if c.interrupted() {
		return held // A call that was cut short proves nothing.
	}
	if _, tried := c.findingCounts[r.id]; !tried {
		c.findingCounts[r.id] = 0
		c.report.Passed = append(c.report.Passed, r.id)
	}
	if held {
		return true
	}
	c.report.Passed = slices.DeleteFunc(c.report.Passed, func(id string) bool { return id == r.id })
	f := Finding{r.id, r.severity, r.text, text.Clean(fmt.Sprintf(format, args...), maxSeen), r.fix, standard + "#" + r.section}
	if slices.Contains(c.report.Findings, f) {
		return false
	}
	if c.findingCounts[r.id]++; c.findingCounts[r.id] <= maxPerRule {
		c.report.Findings = append(c.report.Findings, f)
	} else {
		c.skip("findings of %s after the first %d", r.id, maxPerRule)
	}
	return false
}

// expectStatus is expect for a reply that must have one of some statuses.
func (c *checker) expectStatus(r rule, got reply, want ...int) {
	c.expect(r, slices.Contains(want, got.status), "%s", got)
}

func (c *checker) skip(format string, args ...any) {
	if what := text.Clean(fmt.Sprintf(format, args...), maxSeen); !c.interrupted() && !slices.Contains(c.report.Skipped, what) {
		c.report.Skipped = append(c.report.Skipped, what)
	}
}
