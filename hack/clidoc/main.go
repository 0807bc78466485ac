// Clidoc writes the reference of the chandler command, as Markdown, to standard output.
package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chandler-catalog/chandler/internal/cli"
)

func main() {
	var page strings.Builder
	write(&page, below(cli.Root()))
	if _, err := os.Stdout.WriteString(page.String()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// below returns the commands that help lists, at any depth.
func below(parent *cobra.Command) (commands []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.IsAvailableCommand() {
			commands = append(append(commands, cmd), below(cmd)...)
		}
	}
	return commands
}

func write(w io.Writer, commands []*cobra.Command) {
	fmt.Fprint(w, "# CLI reference\n\n<!-- Written by make generate, from the commands in internal/cli. -->\n\n| Command | What it does |\n|---|---|\n")
	for _, cmd := range commands {
		if !cmd.Parent().HasParent() {
			fmt.Fprintf(w, "| [`%s`](#%s) | %s |\n", cmd.Name(), strings.ReplaceAll(cmd.CommandPath(), " ", "-"), cell(cmd.Short))
		}
	}
	shared := clusterFlags(commands)
	fmt.Fprint(w, "\n## Cluster flags\n\nThe commands that work on a cluster share these.\n")
	writeFlags(w, shared)
	for _, cmd := range commands {
		// Cobra's own pages for each shell are better read in the terminal.
		if cmd.Parent().Name() != "completion" {
			writeCommand(w, cmd, shared)
		}
	}
}

// clusterFlags returns the rows that two unlike commands have in common.
func clusterFlags(commands []*cobra.Command) []string {
	rowsOf := func(name string) []string {
		return flagRows(commands[slices.IndexFunc(commands, func(cmd *cobra.Command) bool { return cmd.Name() == name })])
	}
	other := rowsOf("validate")
	return slices.DeleteFunc(rowsOf("run"), func(row string) bool { return !slices.Contains(other, row) })
}

func writeCommand(w io.Writer, cmd *cobra.Command, shared []string) {
	usage := cmd.Parent().CommandPath() + " " + cmd.Use
	if cmd.HasAvailableSubCommands() && cmd.Use == cmd.Name() {
		var names []string
		for _, sub := range below(cmd) {
			names = append(names, sub.Name())
		}
		usage += " " + strings.Join(names, "|")
	}
	fmt.Fprintf(w, "\n## %s\n\n%s.\n\n```\n%s\n```\n", cmd.CommandPath(), prose(cmd.Short), usage)
	if long := strings.TrimSpace(cmd.Long); long != "" && cmd.Name() != "completion" {
		fmt.Fprintf(w, "\n%s\n", prose(long))
	}
	if len(cmd.Aliases) > 0 {
		fmt.Fprintf(w, "\nAlso: `%s`.\n", strings.Join(cmd.Aliases, "`, `"))
	}
	if cmd.Example != "" {
		fmt.Fprintf(w, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+strings.Trim(cmd.Example, "\n"), "\n  ", "\n"))
	}
	rows := flagRows(cmd)
	if slices.ContainsFunc(shared, func(row string) bool { return !slices.Contains(rows, row) }) {
		writeFlags(w, rows)
		return
	}
	writeFlags(w, slices.DeleteFunc(rows, func(row string) bool { return slices.Contains(shared, row) }))
	fmt.Fprint(w, "\nIt takes the [cluster flags](#cluster-flags).\n")
}

func writeFlags(w io.Writer, rows []string) {
	if len(rows) > 0 {
		fmt.Fprintf(w, "\n| Flag | Default | Meaning |\n|---|---|---|\n%s\n", strings.Join(rows, "\n"))
	}
}

func flagRows(cmd *cobra.Command) (rows []string) {
	add := func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + strings.TrimSuffix(strings.TrimSuffix(value, "Array"), "Slice"))
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		preset := ""
		if !slices.Contains([]string{"", "false", "[]", "0", "0s"}, flag.DefValue) {
			preset = "`" + flag.DefValue + "`"
		}
		rows = append(rows, fmt.Sprintf("| %s | %s | %s |", cell("`"+name+"`"), cell(preset), cell(usage)))
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return rows
}

var markup = strings.NewReplacer("<", `\<`, "*", `\*`, "$", `\$`)

// prose keeps help text from being read as markup, outside its code spans and indented lines.
func prose(text string) string {
	lines := strings.Split(text, "\n")
	indented := func(i int) bool { return i >= 0 && i < len(lines) && strings.HasPrefix(lines[i], "  ") }
	var out []string
	for i, line := range lines {
		if !indented(i) {
			parts := strings.Split(line, "`")
			for p := 0; p < len(parts); p += 2 {
				parts[p] = markup.Replace(parts[p])
			}
			out = append(out, strings.Join(parts, "`"))
			continue
		}
		if !indented(i - 1) {
			out = append(out, "```")
		}
		if out = append(out, line[2:]); !indented(i + 1) {
			out = append(out, "```")
		}
	}
	return strings.Join(out, "\n")
}

func cell(text string) string {
	return strings.ReplaceAll(prose(strings.Join(strings.Fields(text), " ")), "|", `\|`)
}
