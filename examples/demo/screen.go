package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// screen prints the demo as numbered steps.
type screen struct {
	styled bool
	steps  int
}

const bold, cyan = "1", "36"

func newScreen() screen {
	return screen{styled: term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (s *screen) style(code, text string) string {
	if !s.styled {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

func (s *screen) step(title string) {
	s.steps++
	fmt.Printf("\n%s\n", s.style(bold, fmt.Sprintf("%d. %s", s.steps, title)))
}

func (*screen) say(format string, args ...any) { fmt.Printf("   "+format+"\n", args...) }

func (s *screen) command(line string) { s.say("%s", s.style(cyan, "$ "+line)) }

func (s *screen) output(text string) {
	for line := range strings.Lines(text) {
		s.say("%s", strings.TrimRight(line, " \n"))
	}
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
