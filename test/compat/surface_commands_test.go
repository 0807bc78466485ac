package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`)
	flagStart   = regexp.MustCompile(`(?m)^ {2,6}-`)
	flagLine    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( [^ ]+?)?(\[=.*?\])?  `)
)

// listCommands reads the binary's help, which leaves out hidden commands and flags.
func listCommands(t *testing.T, b build) surface {
	s := surface{}
	var visit func(words []string)
	visit = func(words []string) {
		help := output(t, b.binary, slices.Concat(words, []string{"--help"})...)
		_, help, _ = strings.Cut(help, "\nUsage:\n")
		names := []string{strings.Join(slices.Concat([]string{"chandler"}, words), " ")}
		for section := range strings.SplitSeq(help, "\n\n") {
			switch title, body, _ := strings.Cut(section, ":\n"); title {
			case "Aliases":
				for alias := range strings.SplitSeq(strings.TrimSpace(body), ", ") {
					names = append(names, strings.Join(slices.Concat([]string{"chandler"}, words[:len(words)-1], []string{alias}), " "))
				}
			case "Examples":
			case "Flags", "Global Flags":
				for _, name := range names {
					s.addFlags(t, name, body)
				}
			default:
				for _, match := range commandLine.FindAllStringSubmatch(body, -1) {
					visit(slices.Concat(words, match[1:]))
				}
			}
		}
		for _, name := range names {
			s.add(name, "is a command")
		}
	}
	visit(nil)
	return s
}

func (s surface) addFlags(t *testing.T, command, help string) {
	matches := flagLine.FindAllStringSubmatch(help, -1)
	if listed := len(flagStart.FindAllString(help, -1)); len(matches) != listed {
		t.Errorf("understood %d of the %d flags of %s:\n%s", len(matches), listed, command, help)
	}
	for _, match := range matches {
		shorthand, flag, value, optional := match[1], command+" "+match[2], match[3], match[4]
		if shorthand != "" {
			s.add(flag, "has the shorthand "+shorthand)
		}
		if value != "" {
			s.add(flag, "takes a value")
		}
		if value == "" || optional != "" {
			s.add(flag, "is a switch")
		}
	}
}
