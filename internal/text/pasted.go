package text

import "strings"

// NoBreakSpaceAdvice is the way out for text that has U+00A0 where it needs a space.
const NoBreakSpaceAdvice = "replace the no-break spaces, which come from pasting, with plain ones"

// PasteAdvice looks in JSON or YAML that does not parse for what copying from a page or a chat leaves behind. It returns
// the way out, or nothing if it finds no such cause.
func PasteAdvice(content string) string {
	switch {
	case strings.Contains("\n"+content, "\n```") || strings.HasPrefix(strings.TrimSpace(content), "```"):
		return "remove the Markdown fence"
	case strings.Contains(content, "\u00a0"):
		return NoBreakSpaceAdvice
	}
	return ""
}

// YAMLAdvice is [PasteAdvice] for YAML, which also cannot be indented with tabs.
func YAMLAdvice(content string) string {
	advice := PasteAdvice(content)
	if advice == "" && strings.Contains(content, "\n\t") {
		return "indent with spaces, not tabs"
	}
	return advice
}
