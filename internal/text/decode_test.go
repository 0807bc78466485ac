package text_test

import (
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/text"
)

func TestDecodeGoesByTheByteOrderMarkAlone(t *testing.T) {
	for _, tc := range []struct{ name, in, want string }{
		{"nothing", "", ""},
		{"UTF-8", "é", "é"},
		{"UTF-8 with a mark", "\uFEFFé", "é"},
		{"only a mark", "\xff\xfe", ""},
		{"a second mark", "\uFEFF\uFEFFa", "\uFEFFa"},
		{"little-endian UTF-16", "\xff\xfe\xe9\x00\x3d\xd8\x00\xde", "é😀"},
		{"big-endian UTF-16", "\xfe\xff\x00\xe9", "é"},
		{"UTF-16 that grows", "\xff\xfe" + strings.Repeat("\xac\x20", 5000), strings.Repeat("€", 5000)},
		{"half a surrogate pair", "\xff\xfe\x3d\xd8a\x00", "\uFFFDa"},
		{"an odd last byte", "\xff\xfea\x00\n", "a\uFFFD"},
		{"UTF-16 with no mark", "a\x00b\x00", "a\x00b\x00"},
		{"Latin-1", "caf\xe9", "caf\xe9"},
		{"Latin-1 after a UTF-8 mark", "\uFEFFcaf\xe9", "caf\xe9"},
	} {
		if got := string(text.Decode([]byte(tc.in))); got != tc.want {
			t.Errorf("%s: got %.40q, want %.40q", tc.name, got, tc.want)
		}
	}
}

func TestTrimCredentialNeverDecodes(t *testing.T) {
	for in, want := range map[string]string{"\uFEFF a\nb \r\n\n": " a\nb ", "\xff\xfea\x00\n": "\xff\xfea\x00"} {
		if got := text.TrimCredential(in); got != want {
			t.Errorf("TrimCredential(%q) = %q, want %q", in, got, want)
		}
	}
}
