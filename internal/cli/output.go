package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// A choice is a flag that takes one of a few words, in any case.
type choice struct {
	value   string
	allowed []string
}

// choiceFlag adds a flag with completion. Its value is empty until it is set.
func choiceFlag(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *choice {
	c := &choice{allowed: allowed}
	cmd.Flags().VarP(c, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	completeFlag(cmd, name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return c
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // The flag's name is wrong.
	}
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(word string) error {
	if word = strings.ToLower(word); !slices.Contains(c.allowed, word) {
		return fmt.Errorf("use one of: %s", strings.Join(c.allowed, ", "))
	}
	c.value = word
	return nil
}

// An outputFormat holds the flag -o.
type outputFormat struct{ *choice }

// outputFlag adds -o, with the given formats, or else with table, wide, json, yaml and name.
func outputFlag(cmd *cobra.Command, formats ...string) outputFormat {
	if len(formats) == 0 {
		formats = []string{"table", "wide", "json", "yaml", "name"}
	}
	return outputFormat{choiceFlag(cmd, "output", "o", "The format of the result", formats...)}
}

func (f outputFormat) wide() bool { return f.value == "wide" }

// structured reports whether the format is JSON or YAML, and forPeople whether it is a table.
func (f outputFormat) structured() bool { return f.value == "json" || f.value == "yaml" }
func (f outputFormat) forPeople() bool  { return f.value == "" || f.value == "table" || f.wide() }

const bidiMarks = `\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}`

var (
	// unescaped matches the control characters that package json lets through.
	unescaped      = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}` + bidiMarks + `]`)
	bidiMark       = regexp.MustCompile(`[` + bidiMarks + `]`)
	quotedBidiMark = regexp.MustCompile(`\\x7F[` + bidiMarks + `]`)
)

// encode writes a value as YAML if that is the format, or else as JSON.
func (f outputFormat) encode(w io.Writer, value any) error {
	data, err := json.MarshalIndent(value, "", "    ")
	if err != nil {
		return err
	}
	if f.value != "yaml" {
		_, err = fmt.Fprintf(w, "%s\n", unescaped.ReplaceAllFunc(data, escapeLast))
		return err
	}
	// YAML allows escapes only in double quotes. A control character before each mark forces those, and is removed below.
	data = unescaped.ReplaceAllFunc(bidiMark.ReplaceAll(data, []byte("\x7f$0")), escapeLast)
	if data, err = yaml.JSONToYAML(data); err != nil {
		return err
	}
	_, err = w.Write(quotedBidiMark.ReplaceAllFunc(data, escapeLast))
	return err
}

func escapeLast(match []byte) []byte {
	r, _ := utf8.DecodeLastRune(match)
	return fmt.Appendf(nil, `\u%04x`, r)
}

// printObjects writes Chandler's objects as kubectl does: by name, or in full. A single object that was asked for by name
// is written alone, and anything else as a List.
func printObjects[T client.Object](w io.Writer, f outputFormat, objects []T, named bool) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(v1.AddToScheme(scheme), corev1.AddToScheme(scheme)); err != nil {
		return err
	}
	for _, obj := range objects {
		gvk, err := apiutil.GVKForObject(obj, scheme)
		if err != nil {
			return err
		}
		obj.GetObjectKind().SetGroupVersionKind(gvk)
		obj.SetManagedFields(nil)
		if !f.structured() {
			writeLine(w, "%s/%s", strings.ToLower(gvk.GroupKind().String()), obj.GetName())
		}
	}
	switch {
	case !f.structured():
		return nil
	case named && len(objects) == 1:
		return f.encode(w, objects[0])
	}
	return f.encode(w, struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Items      []T    `json:"items"`
	}{"v1", "List", append([]T{}, objects...)})
}
