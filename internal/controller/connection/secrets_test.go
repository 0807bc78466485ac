package connection

import (
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestPEMIsReadAsAnEditorSavesItAndACredentialIsNot(t *testing.T) {
	const pem = "-----BEGIN CERTIFICATE-----\r\nAAAA\r\n-----END CERTIFICATE-----"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(pem)
	if err != nil {
		t.Fatal(err)
	}
	for name, saved := range map[string]string{"UTF-8": pem + "\r\n", "UTF-8 with a mark": "\uFEFF" + pem, "UTF-16 with a mark": utf16} {
		if got := asPEM([]byte(saved)); got != pem {
			t.Errorf("%s is read as %q", name, got)
		}
	}
	if got := asCredential([]byte(utf16)); got != utf16 {
		t.Errorf("a credential was changed to %q", got)
	}
}
