package postgres

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/chandler-catalog/chandler/internal/check"
	"github.com/chandler-catalog/chandler/test/harness"
)

const brokerUsername, brokerPassword = "platform", harness.SecretPrefix + "broker"

// A process is the real command.
type process struct {
	*exec.Cmd
	url    string
	log    *harness.Log
	exited chan struct{}
}

// launch runs the command with a login and these variables, and no others.
func (r *rig) launch(env []string, args ...string) *process {
	r.t.Helper()
	p := &process{log: &harness.Log{}, exited: make(chan struct{})}
	args = append([]string{"broker", "postgres", "--listen", "127.0.0.1:0", "--state-database", r.admin}, args...)
	p.Cmd = exec.CommandContext(r.t.Context(), harness.Binary(r.t), args...)
	p.Env = append([]string{"HOME=" + r.t.TempDir(), "CHANDLER_BROKER_USERNAME=" + brokerUsername, "CHANDLER_BROKER_PASSWORD=" + brokerPassword}, env...)
	p.Stderr = io.MultiWriter(p.log, r.log)
	r.ok(p.Start())
	go func() {
		_ = p.Wait() // Tests read ProcessState.
		close(p.exited)
	}()
	r.t.Cleanup(func() {
		<-p.exited
		for _, sign := range []string{harness.SecretPrefix, "panic", "DATA RACE"} {
			if strings.Contains(p.log.String(), sign) {
				r.t.Errorf("the log holds %q", sign)
			}
		}
	})
	return p
}

func (p *process) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (r *rig) serve(env []string, args ...string) *process {
	r.t.Helper()
	p := r.launch(env, args...)
	r.eventually("the broker's start", func() bool { return p.ended() || len(p.log.Lines(`"Serving"`)) > 0 })
	if p.ended() {
		r.t.Fatalf("the broker ended: %s", p.ProcessState)
	}
	var line struct{ URL string }
	r.ok(json.Unmarshal([]byte(p.log.Lines(`"Serving"`)[0]), &line))
	p.url = line.URL
	return p
}

func (r *rig) file(name, content string) string {
	path := filepath.Join(r.t.TempDir(), name)
	r.ok(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// status returns zero if no answer came.
func status(t *testing.T, client *http.Client, method, url, password, body string) int {
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return 0
	}
	req.SetBasicAuth(brokerUsername, password)
	req.Header.Set("X-Broker-API-Version", "2.17")
	reply, err := client.Do(req)
	if err != nil {
		return 0
	}
	reply.Body.Close()
	return reply.StatusCode
}

func TestTheCommandRenewsItsCertificateAndFinishesItsWorkBeforeItStops(t *testing.T) {
	r := newAdmin(t)
	certFile, keyFile := r.file("tls.crt", ""), r.file("tls.key", "")
	renew := func() *http.Client {
		chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		r.ok(err)
		r.ok(os.WriteFile(certFile, chain, 0o600))
		r.ok(os.WriteFile(keyFile, key, 0o600))
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(chain)
		return &http.Client{Timeout: harness.Timeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	}
	first := renew()
	host, port, _ := strings.Cut(r.Address, ":")
	p := r.serve([]string{"PGHOST=" + host, "PGPORT=" + port, "PGUSER=" + r.admin, "PGPASSWORD=" + adminPassword},
		"--config", r.file("plans.yaml", plans), "--tls-cert-file", certFile, "--tls-key-file", keyFile)
	for _, c := range []struct {
		path, password string
		want           int
	}{{"/healthz", "", 200}, {"/readyz", "", 200}, {"/v2/catalog", "wrong", 401}, {"/v2/catalog", brokerPassword, 200}} {
		if got := status(t, first, "GET", p.url+c.path, c.password, ""); got != c.want {
			t.Errorf("%s with the password %q: got %d, want %d", c.path, c.password, got, c.want)
		}
	}
	client := renew()
	r.eventually("the new certificate", func() bool { return status(t, client, "GET", p.url+"/healthz", "", "") == 200 })

	// The trigger keeps a provision open until the shutdown has begun.
	super := r.super(r.admin).must("CREATE TABLE public.go ()", "GRANT SELECT ON public.go TO PUBLIC",
		`CREATE FUNCTION public.hold() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN WHILE NOT EXISTS (SELECT FROM public.go) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NEW; END'`,
		"CREATE TRIGGER hold BEFORE INSERT ON chandler.instances FOR EACH ROW EXECUTE FUNCTION public.hold()")
	answer := make(chan int, 1)
	go func() {
		answer <- status(t, client, "PUT", p.url+"/v2/service_instances/db", brokerPassword,
			`{"service_id": "pg", "plan_id": "small", "organization_guid": "o", "space_guid": "s", "context": {"namespace": "shop", "instance_name": "orders"}}`)
	}()
	r.eventually("the provision", func() bool {
		return super.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND usename = '"+r.admin+"'") == "1"
	})
	r.ok(p.Process.Signal(syscall.SIGTERM))
	r.eventually("the shutdown", func() bool { return len(p.log.Lines("Shutting down")) > 0 })
	super.must("INSERT INTO public.go DEFAULT VALUES")
	r.eventually("the exit", p.ended)
	if got := <-answer; got != http.StatusCreated || !p.ProcessState.Success() {
		t.Errorf("the provision drew %d, and the broker ended with %s", got, p.ProcessState)
	}
	super.want("SELECT label || ' ' || state FROM chandler.instances", "shop/orders ready")
}

func TestTheCommandNamesWhatIsWrongWithItsSettings(t *testing.T) {
	r := newAdmin(t)
	dsn := "CHANDLER_BROKER_DSN=" + r.URI(r.admin, adminPassword, "postgres") + "\r\n"
	for says, p := range map[string]*process{
		"CHANDLER_BROKER_PASSWORD": r.launch([]string{dsn, "CHANDLER_BROKER_PASSWORD="}),
		"percent-encoded":          r.launch([]string{dsn}, "--dsn", "postgresql://u:"+adminPassword+"%zz@"+r.Address),
		badLogin:                   r.launch([]string{dsn}, "--dsn", r.URI(r.admin, adminPassword+"x", "postgres")),
		"connectionLimit":          r.launch([]string{dsn}, "--config", r.file("plans.yaml", "plans: [{name: small}]")),
		"--tls-cert-file":          r.launch([]string{dsn}, "--tls-cert-file", r.file("tls.crt", "x"), "--tls-key-file", r.file("tls.key", "y")),
		"is empty":                 r.launch([]string{dsn}, "--config", r.file("plans.yaml", "\n")),
		"no template":              r.launch([]string{dsn}, "--config", r.file("plans.yaml", "template: nowhere")),
	} {
		if r.eventually("the exit", p.ended); p.ProcessState.ExitCode() != 1 || len(p.log.Lines("error: ", says)) != 1 {
			t.Errorf("want a failure that says %q, got %s:\n%s", says, p.ProcessState, p.log)
		}
	}
}

func TestBrokerCheckFindsNothingToFault(t *testing.T) {
	r := newAdmin(t)
	p := r.serve([]string{"CHANDLER_BROKER_DSN=" + r.URI(r.admin, adminPassword, "postgres")})
	cmd := exec.CommandContext(t.Context(), p.Path, "broker", "check", p.url, "--strict", "--output", "json",
		"--lifecycle", "--plan", "small", "--second-plan", "large", "--parameters", r.file("parameters.yaml", "extensions: [citext]"))
	cmd.Env, cmd.Stderr = p.Env, r.log
	out, err := cmd.Output()
	var report check.Report
	if err := errors.Join(err, json.Unmarshal(out, &report)); err != nil || len(report.Findings) > 0 || len(report.Passed) == 0 {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%d rules passed; skipped: %q", len(report.Passed), report.Skipped)
	for _, did := range []string{"Provisioned", "Bound", "Updated", "Unbound", "Deprovisioned"} {
		if len(p.log.Lines(`"`+did+`"`)) == 0 {
			t.Errorf("the broker never logged %q", did)
		}
	}
	if left := r.leftovers(); left != "" {
		t.Errorf("left behind: %s", left)
	}
}
