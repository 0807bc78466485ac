package text_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/chandler-catalog/chandler/internal/text"
)

func TestCleanGivesOneSafeLine(t *testing.T) {
	for _, tc := range []struct {
		in   string
		max  int
		want string
	}{
		{" a\r\n\tb\u2028c\u00a0 ", 99, "a b c"},
		{"\x1b[1;31mred\x1b[0m\x07\x00\u009b", 99, "red"},
		{"a\u202eb\u2066c\ufeff", 99, "abc"},
		{"caf\xe9", 99, "caf\uFFFD"},
		{"exactly", 7, "exactly"},
		{"exactly \n", 7, "exactly"},
		{"one two three", 7, "one…"},
		{"ééééé", 8, "éé…"},
		{"long", 2, ""},
		{"long", -1, ""},
	} {
		if got := text.Clean(tc.in, tc.max); got != tc.want {
			t.Errorf("Clean(%q, %d) = %q, want %q", tc.in, tc.max, got, tc.want)
		}
	}
}

func TestRedactFindsEncodedSecrets(t *testing.T) {
	const secret = `p"a/s <é>`
	for _, form := range []string{
		secret, `p\"a/s <é>`, `p\"a/s \u003cé\u003e`, `p\"a\/s <\u00e9>`,
		"p%22a%2Fs+%3C%C3%A9%3E", "p%22a%2fs%20%3c%c3%a9%3e",
		base64.StdEncoding.EncodeToString([]byte(secret)), base64.RawURLEncoding.EncodeToString([]byte(secret)),
	} {
		if got := text.Redact("got "+form+".", secret+"\n"); got != "got [redacted]." {
			t.Errorf("%s became %q", form, got)
		}
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		got := text.Redact(base64.StdEncoding.EncodeToString([]byte(user+secret)), secret)
		if _, tail, ok := strings.Cut(got, "[redacted]"); !ok || len(tail) > 3 {
			t.Errorf("the secret after %q survives in %q", user, got)
		}
	}
}

func TestRedactHandlesOverlapsAndSkipsShortValues(t *testing.T) {
	if got := text.Redact("a cat: abcdefgh", "", "cat", "abcde", "defgh", "redacted"); got != "a cat: [redacted]" {
		t.Errorf("got %q", got)
	}
}

func FuzzClean(f *testing.F) {
	f.Add("a\x1b[31m\xff\u202e  é\n", uint8(6))
	f.Fuzz(func(t *testing.T, s string, limit uint8) {
		got := text.Clean(s, int(limit))
		if len(got) > int(limit) || !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || text.Clean(got, int(limit)) != got {
			t.Errorf("Clean(%q, %d) = %q", s, limit, got)
		}
	})
}
