package cli

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/examples/counter"
	"github.com/chandler-catalog/chandler/osb"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

func startBrokerToCheck(t *testing.T, opts faultybroker.Options) *faultybroker.Broker {
	t.Setenv("CHANDLER_BROKER_USERNAME", faultybroker.Username)
	t.Setenv("CHANDLER_BROKER_PASSWORD", faultybroker.Password)
	t.Setenv("CHANDLER_BROKER_TOKEN", "")
	return faultybroker.Start(t, opts)
}

// runBrokerCheck returns the standard output, and the text of the error.
func runBrokerCheck(t *testing.T, args ...string) (out, failure string) {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := brokerCommand()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetArgs(append([]string{"check"}, args...))
	cmd.SetOut(&stdout)
	cmd.SetErr(&stderr)
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		failure = err.Error()
	}
	if all := stdout.String() + stderr.String() + failure; strings.Contains(all, faultybroker.Password) || strings.Contains(all, faultybroker.PasswordPrefix) {
		t.Errorf("a secret is shown: %s", all)
	}
	return stdout.String(), failure
}

func fileToCheckWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBrokerCheckFailsOnErrorsAndOnWarningsOnlyIfStrict(t *testing.T) {
	b := startBrokerToCheck(t, faultybroker.Options{})
	if out, failure := runBrokerCheck(t, b.URL()); failure != "" || !strings.Contains(out, "0 errors and 1 warning;") {
		t.Errorf("got %q after:\n%s", failure, out)
	}
	if _, failure := runBrokerCheck(t, b.URL(), "--strict"); failure != "--strict fails on the 1 warning" {
		t.Errorf("got %q", failure)
	}
	b.SetQuirks(faultybroker.IdlePollErrs)
	out, failure := runBrokerCheck(t, b.URL())
	want := "error: poll-unknown\n" +
		"  Rule:   A poll of an instance that does not exist is answered with 404, or 410\n" +
		"  Seen:   a poll of an unknown instance was answered with 500: no operation was found\n" +
		"  Fix:    Answer 404;"
	if failure != "the check found 1 error" || !strings.HasPrefix(out, want) {
		t.Errorf("got %q after:\n%s", failure, out)
	}
}

func TestBrokerCheckNamesWhatItLeftInEveryFormat(t *testing.T) {
	b := startBrokerToCheck(t, faultybroker.Options{})
	b.Every(faultybroker.Deprovision).Reply(500, `{"description":"stuck"}`)
	out, failure := runBrokerCheck(t, b.URL(), "--lifecycle", "--plan", "small")
	id := b.Instances()[0].ID
	if !strings.Contains(failure, id) || !strings.Contains(out, "\nDELETE /v2/service_instances/"+id+"?accepts_incomplete=true&plan_id=db-small-id&service_id=db-id\n") {
		t.Errorf("got %q after:\n%s", failure, out)
	}

	out, failure = runBrokerCheck(t, b.URL(), "--lifecycle", "--plan", "small", "-o", "json")
	id = b.Instances()[1].ID
	var report map[string]json.RawMessage
	var left, findings []map[string]string
	if json.Unmarshal([]byte(out), &report) != nil || json.Unmarshal(report["left"], &left) != nil || json.Unmarshal(report["findings"], &findings) != nil {
		t.Fatalf("got %s", out)
	}
	if string(report["version"]) != "1" || !strings.Contains(failure, id) || left[0]["instanceID"] != id || left[0]["planID"] != "db-small-id" ||
		findings[1]["id"] != "delete-status" || findings[1]["severity"] != "error" || findings[1]["seen"] != "a deprovision was answered with 500: stuck" {
		t.Errorf("got %q after:\n%s", failure, out)
	}
}

func TestBrokerCheckUsesItsFilesAndAToken(t *testing.T) {
	b := startBrokerToCheck(t, faultybroker.Options{TLS: true, PathPrefix: "/osb"})
	b.SetBearerToken(faultybroker.Password)
	t.Setenv("CHANDLER_BROKER_USERNAME", "")
	t.Setenv("CHANDLER_BROKER_PASSWORD", "")
	t.Setenv("CHANDLER_BROKER_TOKEN", faultybroker.Password)
	if _, failure := runBrokerCheck(t, b.URL()); !strings.Contains(failure, "its certificate is not trusted") {
		t.Errorf("got %q", failure)
	}
	out, failure := runBrokerCheck(t, b.URL(), "--ca-file", fileToCheckWith(t, "\uFEFF"+string(b.CABundle())), "--lifecycle", "--plan", "small",
		"--parameters", fileToCheckWith(t, "size: 3\r\n"), "--bind-parameters", fileToCheckWith(t, `{"role": "reader"}`))
	if failure != "" {
		t.Fatalf("got %q after:\n%s", failure, out)
	}
	if got := string(b.Instances()[0].Parameters) + string(b.Bindings()[0].Parameters); got != `{"size":3}{"role":"reader"}` {
		t.Errorf("the broker got %s", got)
	}
}

func TestBrokerCheckTakesAClientCertificateForALogin(t *testing.T) {
	for _, name := range []string{"USERNAME", "PASSWORD", "TOKEN"} {
		t.Setenv("CHANDLER_BROKER_"+name, "")
	}
	server := httptest.NewUnstartedServer(osb.NewHandler(counter.New(""), osb.HandlerOptions{AllowAnonymous: true}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	cert := fileToCheckWith(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	keyFile := fileToCheckWith(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	if out, failure := runBrokerCheck(t, server.URL, "--strict", "--ca-file", cert, "--cert-file", cert, "--key-file", keyFile); failure != "" {
		t.Errorf("got %q after:\n%s", failure, out)
	}
}

func TestBrokerCheckRefusesBadInputBeforeAnyCall(t *testing.T) {
	b := startBrokerToCheck(t, faultybroker.Options{})
	order := []string{b.URL(), "--lifecycle", "--plan", "small", "--parameters"}
	for want, args := range map[string][]string{
		"give the broker's URL":      {},
		"must start with https://":   {"ftp://127.0.0.1"},
		"the URL holds a login":      {strings.Replace(b.URL(), "//", "//me:"+faultybroker.Password+"@", 1)},
		"add --lifecycle":            {b.URL(), "--plan", "small"},
		"name its plan with --plan":  {b.URL(), "--lifecycle"},
		"must be above zero":         {b.URL(), "--wait", "0"},
		"holds no certificate":       {b.URL(), "--ca-file", fileToCheckWith(t, "text")},
		"a certificate and its key":  {b.URL(), "--cert-file", fileToCheckWith(t, "text")},
		"takes the name of a file":   append(order, `{"key": "`+faultybroker.Password+`"}`),
		"(see line 2); correct it\n": append(order, fileToCheckWith(t, "a: 1\nb: c: d")),
		"is not valid JSON":          append(order, fileToCheckWith(t, `{"size": 3,}`)),
	} {
		if _, failure := runBrokerCheck(t, args...); !strings.Contains(failure+"\n", want) || b.Count() > 0 {
			t.Errorf("%q: got %q after %d calls, want %q", args, failure, b.Count(), want)
		}
	}
	t.Setenv("CHANDLER_BROKER_PASSWORD", "another")
	if _, failure := runBrokerCheck(t, b.URL()); !strings.Contains(failure, "401: wrong login; set CHANDLER_BROKER_USERNAME") {
		t.Errorf("got %q", failure)
	}
}
