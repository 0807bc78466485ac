package console

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"html/template"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/text"
)

func (s *Server) functions() template.FuncMap {
	return template.FuncMap{
		"path": s.pagePath, "csrf": func() string { return s.auth.csrf }, "registerCommand": func() string { return actions.RegisterCommand },
		"badge": badgeOf, "words": words, "sentence": sentence, "statusMessage": statusMessage, "count": count, "ago": ago, "span": duration.HumanDuration,
		"webLink": webLink, "emblem": emblemOf, "charges": chargesOf, "json": indented,
	}
}

const maxSentence = 4096

// sentence makes a sentence of a message that was written for a terminal.
func sentence(message string) string {
	message = text.Clean(message, maxSentence)
	first, size := utf8.DecodeRuneInString(message)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + message[size:]
}

var (
	timestamp = regexp.MustCompile(`\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)
	retryHint = regexp.MustCompile(`, or now with: chandler retry \w+ \S+ -n \S+$`)
)

// statusMessage is [sentence] for the controller's messages. It shows times in the local zone, and drops the retry
// command, for which the page has a button.
func statusMessage(message string) string {
	return sentence(timestamp.ReplaceAllStringFunc(retryHint.ReplaceAllString(message, ""), func(formatted string) string {
		t, err := time.Parse(time.RFC3339, formatted)
		if err != nil {
			return formatted
		}
		if t = t.Local(); t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
			return t.Format(time.TimeOnly)
		}
		return t.Format("15:04 on 2 Jan 2006")
	}))
}

var wordStart = regexp.MustCompile(`([a-zA-Z0-9])([A-Z][a-z])|([a-z])([A-Z])`)

// words spells out an identifier: BrokerBusy is "Broker busy", and storageGB is "Storage GB".
func words(name string) string {
	parts := strings.Fields(strings.NewReplacer("_", " ", "-", " ").Replace(wordStart.ReplaceAllString(name, "$1$3 $2$4")))
	for i, part := range parts {
		if part != strings.ToUpper(part) {
			parts[i] = strings.ToLower(part)
		}
	}
	if len(parts) == 0 {
		return name
	}
	return sentence(strings.Join(parts, " "))
}

func count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// ago is coarse, so that a page does not change with every second.
func ago(t time.Time) string {
	age, format := time.Since(t), "%s ago"
	if age < -time.Second {
		age, format = -age, "in %s"
	}
	switch {
	case age >= 48*time.Hour:
		return fmt.Sprintf(format, count(int(age.Hours()/24), "day"))
	case age >= time.Hour:
		return fmt.Sprintf(format, count(int(age.Hours()), "hour"))
	case age >= time.Minute:
		return fmt.Sprintf(format, count(int(age.Minutes()), "minute"))
	case t.After(time.Now().Add(time.Second)):
		return "within a minute"
	}
	return "just now"
}

// A badge shows a state in one word. Its tone is a class in the style sheet.
type badge struct{ Tone, Label string }

func badgeOf(s actions.State) badge {
	switch {
	case s.Phase == actions.Stalled:
		return badge{"stalled", "Stalled"}
	case s.Deleting:
		return badge{"working", "Deleting"}
	case s.Phase == actions.Working:
		return badge{"working", words(s.Reason)}
	case s.Phase == actions.Ready:
		return badge{"ready", "Ready"}
	case s.Phase == actions.Missing:
		return badge{"stalled", "Missing"}
	}
	return badge{"unknown", "Unknown"}
}

// webLink returns a URL from a broker if it is safe to link to, and otherwise an empty string.
func webLink(address string) string {
	if u, err := url.Parse(address); err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" {
		return address
	}
	return ""
}

// An emblem is a class's own icon, or else its initials in one of the style sheet's hues.
type emblem struct {
	Image    template.URL
	Initials string
	Hue      uint32
}

const hues = 6

var inlineImage = regexp.MustCompile(`^data:image/(?:png|jpeg|gif|webp|svg\+xml);base64,`)

func emblemOf(title, image string) emblem {
	e := emblem{Hue: crc32.ChecksumIEEE([]byte(title)) % hues}
	if prefix := inlineImage.FindString(image); prefix != "" {
		if data, err := base64.StdEncoding.DecodeString(image[len(prefix):]); err == nil && len(data) > 0 {
			e.Image = template.URL(image) //nolint:gosec // It is base64 of an image, and an img element runs no script.
		}
	}
	parts := strings.FieldsFunc(title, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	switch len(parts) {
	case 0:
		e.Initials = "?"
	case 1:
		e.Initials = sentence(strings.ToLower(fmt.Sprintf("%.2s", parts[0])))
	default:
		e.Initials = strings.ToUpper(fmt.Sprintf("%.1s%.1s", parts[0], parts[1]))
	}
	return e
}

// A charge is a part of a plan's price, split for display.
type charge struct{ Amount, Unit string }

func chargesOf(plan actions.PlanInfo) (charges []charge) {
	for _, price := range plan.Prices {
		if price.Amount == 0 {
			continue
		}
		amount := actions.Price{Amount: price.Amount, Currency: price.Currency}.String()
		estimate, unit, _ := strings.Cut(price.String(), amount)
		charges = append(charges, charge{estimate + amount, strings.TrimSpace(unit)})
	}
	if len(charges) == 0 {
		return []charge{{Amount: sentence(plan.Price())}}
	}
	return charges
}

func indented(value []byte) string {
	var out bytes.Buffer
	if json.Indent(&out, value, "", "  ") != nil {
		return string(value)
	}
	return out.String()
}
