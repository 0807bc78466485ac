package harness

import (
	"slices"
	"strings"
	"sync"
)

// Log collects a controller's output. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// NewLog returns a log that is shown when a test fails and searched for secrets when the cluster stops.
// It is for a controller that runs inside the test.
func (c *Cluster) NewLog() *Log {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := &Log{}
	c.logs = append(c.logs, l)
	return l
}

func (c *Cluster) allLogs() []*Log {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.logs)
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Lines returns the lines that hold all of these texts.
func (l *Log) Lines(texts ...string) []string {
	var lines []string
	for line := range strings.Lines(l.String()) {
		if containsAll(line, texts) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return lines
}

func containsAll(s string, texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(s, text) })
}

// tail joins as many of the last lines as a person would read.
func tail(lines []string) string {
	return strings.Join(lines[max(0, len(lines)-60):], "\n")
}
