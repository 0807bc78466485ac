package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/chandler-catalog/chandler/internal/text"
)

// A style is the role of a piece of text, which a terminal shows as a colour.
type style int

const (
	stylePlain style = iota
	styleStrong
	styleFaint
	styleGood
	styleBusy
	styleBad
)

// The terminal's own palette suits both a light and a dark background.
var terminalStyles = map[style]lipgloss.Style{
	styleStrong: lipgloss.NewStyle().Bold(true),
	styleFaint:  lipgloss.NewStyle().Faint(true),
	styleGood:   lipgloss.NewStyle().Foreground(lipgloss.Green),
	styleBusy:   lipgloss.NewStyle().Foreground(lipgloss.Yellow),
	styleBad:    lipgloss.NewStyle().Foreground(lipgloss.Red),
}

// A screen lays out text for a terminal or a pipe. It cleans all that it is given, so that text from users and brokers
// cannot send control sequences to the terminal.
type screen struct {
	w io.Writer
	// width is 0 unless w is a terminal, so that nothing is wrapped in a pipe.
	width  int
	colour bool
}

func newScreen(w io.Writer) screen {
	s := screen{w: w}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		width, _, _ := term.GetSize(int(f.Fd())) // A terminal of unknown size counts as 80 wide.
		s.width, s.colour = cmp.Or(max(width, 0), 80), os.Getenv("NO_COLOR") == ""
	}
	return s
}

// paint colours text that is already clean.
func (s screen) paint(t style, clean string) string {
	if !s.colour || t == stylePlain || clean == "" {
		return clean
	}
	return terminalStyles[t].Render(clean)
}

// wrap breaks clean text into lines that fit the terminal after an indent.
func (s screen) wrap(clean string, indent int) []string {
	if s.width <= indent {
		return []string{clean}
	}
	return strings.Split(ansi.Wrap(clean, s.width-indent, ""), "\n")
}

// paragraph writes wrapped text. It writes nothing if the text is empty.
func (s screen) paragraph(t style, words string) {
	if words = text.Clean(words, maxLine); words != "" {
		for _, line := range s.wrap(words, 0) {
			fmt.Fprintln(s.w, s.paint(t, line))
		}
	}
}

// heading starts a section.
func (s screen) heading(title string) {
	fmt.Fprintln(s.w)
	s.paragraph(styleStrong, title)
}

// A table has aligned columns. On a terminal its last column wraps.
type table struct {
	// header may be empty.
	header []string
	rows   [][]string
	// indent goes before each line.
	indent string
	// styles holds the style of a cell, by row and column.
	styles map[[2]int]style
}

func newTable(header ...string) *table { return &table{header: header, styles: map[[2]int]style{}} }

// add appends a row.
func (t *table) add(cells ...string) *table {
	t.rows = append(t.rows, cells)
	return t
}

// setStyle sets the style of a cell of the last row.
func (t *table) setStyle(column int, with style) {
	t.styles[[2]int{len(t.rows) - 1, column}] = with
}

// field appends a row of a label and a value, unless there is no value.
func (t *table) field(label, value string) {
	if value != "" {
		t.add(label+":", value).setStyle(0, styleFaint)
	}
}

const (
	columnGap = 3
	// A last column with less room than this goes on lines of its own.
	minLastColumn = 20
)

// table writes a table. Under a header, an empty cell before the last shows as "-", so that
// columns can be counted.
func (s screen) table(t *table) {
	rows, first := t.rows, 0
	if len(t.header) > 0 {
		rows, first = append([][]string{t.header}, rows...), 1
	}
	var widths []int
	clean := make([][]string, len(rows))
	for r, row := range rows {
		for c, cell := range row {
			if cell = text.Clean(cell, maxLine); cell == "" && first == 1 && c < len(row)-1 {
				cell = "-"
			}
			if clean[r] = append(clean[r], cell); c == len(widths) {
				widths = append(widths, 0)
			}
			widths[c] = max(widths[c], ansi.StringWidth(cell))
		}
	}
	var out strings.Builder
	for r, row := range clean {
		line, at := t.indent, len(t.indent)
		for c, cell := range row {
			with := t.styles[[2]int{r - first, c}]
			if r < first {
				with = styleStrong
			}
			if c < len(row)-1 {
				line += s.paint(with, cell) + strings.Repeat(" ", widths[c]+columnGap-ansi.StringWidth(cell))
				at += widths[c] + columnGap
				continue
			}
			if s.width > 0 && cell != "" && s.width-at < min(minLastColumn, widths[c]) && c > 0 {
				at = len(t.indent) + 4
				line = strings.TrimRight(line, " ") + "\n" + strings.Repeat(" ", at)
			}
			for i, part := range s.wrap(cell, at) {
				if i > 0 {
					line += "\n" + strings.Repeat(" ", at)
				}
				line += s.paint(with, part)
			}
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	fmt.Fprint(s.w, out.String())
}

// stdout is for results, and stderr for everything else.
func (s *session) stdout() screen { return newScreen(s.cmd.OutOrStdout()) }
func (s *session) stderr() screen { return newScreen(s.cmd.ErrOrStderr()) }

// drop takes out the columns that have these headers.
func (t *table) drop(headers ...string) {
	for _, header := range headers {
		column := slices.Index(t.header, header)
		if column < 0 {
			continue
		}
		t.header = slices.Delete(t.header, column, column+1)
		for r := range t.rows {
			t.rows[r] = slices.Delete(t.rows[r], column, column+1)
			for c := column; c <= len(t.header); c++ {
				t.styles[[2]int{r, c}] = t.styles[[2]int{r, c + 1}]
			}
		}
	}
}

// dropEmpty takes out a column if no row has anything in it.
func (t *table) dropEmpty(header string) {
	if c := slices.Index(t.header, header); c >= 0 && !slices.ContainsFunc(t.rows, func(row []string) bool { return row[c] != "" }) {
		t.drop(header)
	}
}

const maxLine = 4096

// writeLine writes one line, and removes any control sequences that text from users and brokers may hold.
func writeLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, text.Clean(fmt.Sprintf(format, args...), maxLine))
}

// result writes a line to standard output, and note writes one to standard error.
func (s *session) result(format string, args ...any) { writeLine(s.cmd.OutOrStdout(), format, args...) }

func (s *session) note(format string, args ...any) { writeLine(s.cmd.ErrOrStderr(), format, args...) }

// reportChange writes a result that describes a change, and marks it in a dry run.
func (s *session) reportChange(format string, args ...any) {
	if s.dryRun() {
		format += " (dry run)"
	}
	s.result(format, args...)
}

func (s *session) warn(caveats ...string) {
	for _, caveat := range caveats {
		s.note("warning: %s", caveat)
	}
}
