// Package text decodes text from brokers and users, and makes it safe to show.
package text

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	ellipsis = "…"
	redacted = "[redacted]"
	// minSecret is the length of the shortest secret. Shorter values turn up in ordinary words.
	minSecret = 4
)

// styling matches a terminal's colour and cursor sequences. Removing only their escape character would leave noise.
var styling = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// Clean makes s safe for a condition, a log or a terminal: one line of valid UTF-8, with no
// control, escape or bidirectional formatting characters, and single spaces between words.
// The result has at most maxBytes bytes. If it was cut, it ends in an ellipsis where one fits.
func Clean(s string, maxBytes int) string {
	var b strings.Builder
	gap := false
	for _, r := range styling.ReplaceAllString(s, "") {
		switch {
		case b.Len() > maxBytes:
			return cut(b.String(), maxBytes)
		case unicode.IsSpace(r):
			gap = b.Len() > 0
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r), r == '\uFEFF', r == '\u200B':
		default:
			if gap {
				b.WriteByte(' ')
				gap = false
			}
			b.WriteRune(r)
		}
	}
	return cut(b.String(), maxBytes)
}

func cut(s string, maxBytes int) string {
	if len(s) <= maxBytes {
		return s
	}
	end := maxBytes - len(ellipsis)
	if end < 0 {
		return ""
	}
	for !utf8.RuneStart(s[end]) {
		end--
	}
	return strings.TrimRight(s[:end], " ") + ellipsis
}

// Redact replaces each secret in s with "[redacted]", in its plain, JSON-escaped, URL-escaped and
// base64 forms. It skips secrets of under four bytes. Call it before [Clean], which may cut one in two.
func Redact(s string, secrets ...string) string {
	// All matches are marked before any is replaced, so that one replacement cannot hide a secret that overlaps it.
	var hidden []bool
	for _, secret := range secrets {
		for _, form := range forms(secret) {
			for at, marked := 0, 0; ; at++ {
				i := strings.Index(s[at:], form)
				if i < 0 {
					break
				}
				if hidden == nil {
					hidden = make([]bool, len(s))
				}
				at += i
				for marked = max(marked, at); marked < at+len(form); marked++ {
					hidden[marked] = true
				}
			}
		}
	}
	if hidden == nil {
		return s
	}
	var b strings.Builder
	for i, hide := range hidden {
		if !hide {
			b.WriteByte(s[i])
		} else if i == 0 || !hidden[i-1] {
			b.WriteString(redacted)
		}
	}
	return b.String()
}

var percentEscape = regexp.MustCompile(`%[0-9A-F]{2}`)

// forms lists the ways in which a secret is commonly written.
func forms(secret string) []string {
	trimmed := strings.TrimSpace(secret)
	if len(trimmed) < minSecret {
		return nil
	}
	var all []string
	for _, s := range slices.Compact([]string{secret, trimmed}) {
		all = append(all, s)
		all = append(all, jsonForms(s)...)
		all = append(all, base64Forms(s)...)
		query := url.QueryEscape(s)
		for _, e := range []string{query, strings.ReplaceAll(query, "+", "%20"), url.PathEscape(s), url.User(s).String()} {
			all = append(all, e, percentEscape.ReplaceAllStringFunc(e, strings.ToLower))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// jsonForms covers the encoders that escape HTML, slashes or all but ASCII, and those that do not.
func jsonForms(s string) []string {
	var all []string
	for _, escapeHTML := range []bool{false, true} {
		var quoted, ascii strings.Builder
		enc := json.NewEncoder(&quoted)
		enc.SetEscapeHTML(escapeHTML)
		_ = enc.Encode(s) // A string always encodes.
		plain := quoted.String()[1 : quoted.Len()-len("\"\n")]
		for _, unit := range utf16.Encode([]rune(plain)) {
			if unit < utf8.RuneSelf {
				ascii.WriteRune(rune(unit))
			} else {
				fmt.Fprintf(&ascii, `\u%04x`, unit)
			}
		}
		for _, e := range []string{plain, ascii.String()} {
			all = append(all, e, strings.ReplaceAll(e, "/", `\/`))
		}
	}
	return all
}

// base64Forms covers s alone, and s at each of the three offsets that it can have in a longer value.
func base64Forms(s string) []string {
	var all []string
	for _, enc := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		whole := enc.EncodeToString([]byte(s))
		all = append(all, whole, strings.TrimRight(whole, "="))
		for offset := range 3 {
			shifted := enc.EncodeToString(append(make([]byte, offset), s...))
			all = append(all, shifted[(offset*8+5)/6:(offset+len(s))*8/6])
		}
	}
	return all
}
