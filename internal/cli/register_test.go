package cli

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/chandler-catalog/chandler/test/faultybroker"
)

func TestACertificateReadsTheSameHoweverItWasSaved(t *testing.T) {
	want := string(faultybroker.Start(t, faultybroker.Options{TLS: true}).CABundle())
	block, _ := pem.Decode([]byte(want))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(want)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "ca")
	for name, content := range map[string]string{
		"DER": string(block.Bytes), "UTF-16": wide, "marked": "\uFEFF" + want, "CRLF": strings.ReplaceAll(want, "\n", "\r\n"),
		"joined to a marked file": "# Root\n\uFEFF" + want,
		"indented":                "  " + strings.ReplaceAll(want, "\n", " \n  "),
		"with a key":              "Subject: caf\xe9\n" + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("key")})) + strings.TrimSpace(want),
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := readCertificates(path); err != nil || got != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
