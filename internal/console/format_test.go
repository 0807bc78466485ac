package console

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chandler-catalog/chandler/internal/actions"
)

func TestOnlyWebAddressesBecomeLinks(t *testing.T) {
	for address, linked := range map[string]bool{
		"https://example.com/a?b": true, "HTTP://example.com": true,
		"javascript:void(0)": false, "javascript://example.com/%0Avoid(0)": false, "ht tps://example.com": false, "data:text/html,x": false,
		"file:///": false, "//example.com": false, "/ns/shop": false, "https:example.com": false, "https://example.com/\n": false, "": false,
	} {
		if got := webLink(address) != ""; got != linked {
			t.Errorf("%q becomes a link: %t", address, got)
		}
	}
}

func TestOnlyInlineImagesBecomeIcons(t *testing.T) {
	for image, shown := range map[string]bool{
		"data:image/png;base64,AAAA": true, "data:image/svg+xml;base64,AAAA": true,
		"https://example.com/a.png": false, "data:text/html;base64,AAAA": false, "data:image/png;base64,": false, `data:image/png;base64,AA">`: false,
	} {
		if e := emblemOf("élan vital", image); (e.Image != "") != shown || e.Initials != "ÉV" {
			t.Errorf("%q gives %+v", image, e)
		}
	}
}

func TestIdentifiersAreSpelledOut(t *testing.T) {
	for name, want := range map[string]string{
		"BrokerBusy": "Broker busy", "storageGB": "Storage GB", "max_open-files": "Max open files", "TLSCert": "TLS cert", "_": "_", "": "",
	} {
		if got := words(name); got != want {
			t.Errorf("%q reads %q, want %q", name, got, want)
		}
	}
}

func TestAStatusMessageHasLocalTimesAndNoRetryCommand(t *testing.T) {
	formatted := time.Date(2001, time.February, 3, 4, 5, 0, 0, time.Local).UTC().Format(time.RFC3339)
	for message, want := range map[string]string{
		"no room. Next try at " + formatted + ", or now with: chandler retry instance db -n shop": "No room. Next try at 04:05 on 3 Feb 2001",
		"at 2001-99-99T00:00:00Z; run: chandler abandon instance db -n shop":                      "At 2001-99-99T00:00:00Z; run: chandler abandon instance db -n shop",
	} {
		if got := statusMessage(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPriceIsSplitAfterItsCurrency(t *testing.T) {
	got := chargesOf(actions.PlanInfo{Prices: []actions.Price{
		{Amount: 0, Currency: "USD"}, {Amount: 75, Currency: "USD", Unit: "monthly estimate"}, {Amount: 0.5, Currency: "S/", Unit: "GB"},
	}})
	if diff := cmp.Diff([]charge{{"~75 USD", "/month"}, {"0.50 S/", "(GB)"}}, got); diff != "" {
		t.Error(diff)
	}
}
