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

// A tone is what a piece of text means, which a terminal shows as a colour.
type tone int

const (
	tonePlain tone = iota
	toneStrong
	toneFaint
	toneGood
	toneBusy
	toneBad
)

// The terminal's own palette suits both a light and a dark background.
var toneStyles = map[tone]lipgloss.Style{
	toneStrong: lipgloss.NewStyle().Bold(true),
	toneFaint:  lipgloss.NewStyle().Faint(true),
	toneGood:   lipgloss.NewStyle().Foreground(lipgloss.Green),
	toneBusy:   lipgloss.NewStyle().Foreground(lipgloss.Yellow),
	toneBad:    lipgloss.NewStyle().Foreground(lipgloss.Red),
}

// A screen lays out text for a terminal or a pipe. It cleans all that it is given, so text from
// users and brokers cannot steer the terminal.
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
func (s screen) paint(t tone, clean string) string {
	if !s.colour || t == tonePlain || clean == "" {
		return clean
	}
	return toneStyles[t].Render(clean)
}

// wrap breaks clean text into lines that fit the terminal after an indent.
func (s screen) wrap(clean string, indent int) []string {
	if s.width <= indent {
		return []string{clean}
	}
	return strings.Split(ansi.Wrap(clean, s.width-indent, ""), "\n")
}

// paragraph writes wrapped text, or nothing for none.
func (s screen) paragraph(t tone, words string) {
	if words = text.Clean(words, maxLine); words != "" {
		for _, line := range s.wrap(words, 0) {
			fmt.Fprintln(s.w, s.paint(t, line))
		}
	}
}

// heading starts a section.
func (s screen) heading(title string) {
	fmt.Fprintln(s.w)
	s.paragraph(toneStrong, title)
}

// A table has aligned columns. On a terminal its last column wraps.
type table struct {
	// header may be empty.
	header []string
	rows   [][]string
	// indent goes before each line.
	indent string
	// tones holds the tone of a cell, by row and column.
	tones map[[2]int]tone
}

func newTable(header ...string) *table { return &table{header: header, tones: map[[2]int]tone{}} }

// add appends a row.
func (t *table) add(cells ...string) *table {
	t.rows = append(t.rows, cells)
	return t
}

// tint sets the tone of a cell of the last row.
func (t *table) tint(column int, with tone) {
	t.tones[[2]int{len(t.rows) - 1, column}] = with
}

// field appends a row of a label and a value, unless there is no value.
func (t *table) field(label, value string) {
	if value != "" {
		t.add(label+":", value).tint(0, toneFaint)
	}
}

const (
	columnGap = 3
	// A last column with less room than this goes on lines of its own.
	leastRoom = 20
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
			with := t.tones[[2]int{r - first, c}]
			if r < first {
				with = toneStrong
			}
			if c < len(row)-1 {
				line += s.paint(with, cell) + strings.Repeat(" ", widths[c]+columnGap-ansi.StringWidth(cell))
				at += widths[c] + columnGap
				continue
			}
			if s.width > 0 && cell != "" && s.width-at < min(leastRoom, widths[c]) && c > 0 {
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

// out is where results go, and remarks where all else does.
func (s *session) out() screen     { return newScreen(s.cmd.OutOrStdout()) }
func (s *session) remarks() screen { return newScreen(s.cmd.ErrOrStderr()) }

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
				t.tones[[2]int{r, c}] = t.tones[[2]int{r, c + 1}]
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
