package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ExpectForbidden excuses the refusals in a controller's log whose line holds all these texts.
func (c *Cluster) ExpectForbidden(text string, more ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expected = append(c.expected, append([]string{text}, more...))
}

// refusals fails on a sign that the controller lacks a right, even if the work got done.
func (c *Cluster) refusals(log *Log) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	lines := slices.DeleteFunc(log.Lines("is forbidden"), func(line string) bool {
		var entry struct{ Time time.Time }
		_ = json.Unmarshal([]byte(line), &entry) // A line with no time is in no outage.
		// Nobody may create anything in a namespace or of a type that is going, and any test may race with that.
		return strings.Contains(line, "because it is being terminated") || strings.Contains(line, "definition is terminating") ||
			slices.ContainsFunc(c.expected, func(texts []string) bool { return containsAll(line, texts) }) ||
			slices.ContainsFunc(c.outages, func(o outage) bool { return entry.Time.After(o.from) && entry.Time.Before(o.to) })
	})
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("the controller was forbidden something. Grant it in charts/chandler/templates/controller-roles.yaml "+
		"and run make generate, or call ExpectForbidden:\n%s", tail(lines))
}
