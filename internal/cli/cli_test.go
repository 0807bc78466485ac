package cli

import (
	"strings"
	"testing"
)

func TestASwitchMayComeBeforeTheCommand(t *testing.T) {
	for typed, want := range map[string]string{
		"-A get instances":             "get -A instances",
		"--context c -A get instances": "get --context c -A instances",
		"--wait bind orders":           "bind --wait orders",
		"-n get get instances":         "-n get get instances",
		"get -A bind":                  "get -A bind",
		"--help":                       "--help",
		"":                             "",
	} {
		if got := strings.Join(commandFirst(Root(), strings.Fields(typed)), " "); got != want {
			t.Errorf("%q became %q, want %q", typed, got, want)
		}
	}
}
