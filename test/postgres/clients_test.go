package postgres

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/chandler-catalog/chandler/test/postgresserver"
)

// An outcome is what a client program printed.
type outcome struct {
	t      *testing.T
	output string
	err    error
}

// client runs a program with these variables, and with no settings of the user's.
func (r *rig) client(env []string, program string, args ...string) outcome {
	cmd := exec.CommandContext(r.t.Context(), program, args...)
	cmd.Env = append([]string{"HOME=" + r.t.TempDir(), "LC_ALL=C"}, env...)
	output, err := cmd.CombinedOutput()
	return outcome{r.t, strings.TrimSpace(string(output)), err}
}

func (r *rig) psql(env []string, uri, statement string) outcome {
	return r.client(env, filepath.Join(r.Programs, "psql"), "--quiet", "--tuples-only", "--no-align", "--command", statement, uri)
}

func (o outcome) want(output string) {
	o.t.Helper()
	if o.err != nil || o.output != output {
		o.t.Errorf("got %q and %v, want %q", o.output, o.err, output)
	}
}

func (o outcome) wantFailure(text string) {
	o.t.Helper()
	if o.err == nil || !strings.Contains(o.output, text) {
		o.t.Errorf("got %q and %v, want a failure that says %q", o.output, o.err, text)
	}
}

// newCertificate returns a certificate for loopback with its key, and the private CA that signed it.
func newCertificate(t *testing.T) (leaf, key, ca []byte) {
	t.Helper()
	// Before version 15, libpq compares an address only with a certificate's DNS names.
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"127.0.0.1"})
	if err != nil {
		t.Fatal(err)
	}
	at := strings.LastIndex(string(chain), "-----BEGIN")
	return chain[:at], key, chain[at:]
}

const encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"

func TestClientsVerifyAPrivateCAFromTheMountedSecret(t *testing.T) {
	t.Parallel()
	leaf, key, ca := newCertificate(t)
	_, _, otherCA := newCertificate(t)
	r := newAdminOn(t, postgresserver.New(t, postgresserver.Options{Settings: []string{"ssl = on"}, Files: map[string][]byte{"server.crt": leaf, "server.key": key}}))
	caFile, otherFile := r.file("ca.crt", string(ca)), r.file("other.crt", string(otherCA))
	r.dsn = strings.Replace(r.dsn, "disable", "verify-full&sslrootcert="+caFile, 1)

	r.provider = r.start(plans)
	r.provision("db")
	if l := r.bind("db", "unverified", ""); !strings.HasSuffix(l.URI, "sslmode=require") || len(r.log.Lines("WARN", "applications get sslmode=require")) != 1 {
		t.Errorf("want sslmode=require with a warning, got %s", r.keys(l)["sslmode"])
	}

	r.provider = r.start(plans + "server: {sslmode: verify-full, certificatesFile: " + caFile + "}")
	secret, mount := r.keys(r.bind("db", "verified", "")), t.TempDir()
	for key, value := range secret {
		r.ok(os.WriteFile(filepath.Join(mount, key), []byte(value), 0o600))
	}
	// A login's sessions act as another role, which may not see them in pg_stat_ssl.
	statement := "SET ROLE NONE; " + encrypted
	r.psql([]string{"PGSSLROOTCERT=" + mount + "/certificates"}, secret["uri"], statement).want("t")
	r.psql([]string{"PGSSLROOTCERT=" + otherFile}, secret["uri"], statement).wantFailure("certificate verify failed")

	t.Run("JDBC", func(t *testing.T) {
		r := *r
		r.t = t
		driver := cmp.Or(os.Getenv("CHANDLER_JDBC_DRIVER"), "/usr/share/java/postgresql.jar")
		java, noJava := exec.LookPath("java")
		_, noCompiler := exec.LookPath("javac")
		if _, noDriver := os.Stat(driver); cmp.Or(noJava, noCompiler, noDriver) != nil {
			t.Skip("needs a JDK, and Debian's libpostgresql-jdbc-java or the driver's path in CHANDLER_JDBC_DRIVER")
		}
		query := func(rootCert string) outcome {
			// Spring Cloud Bindings builds this URL.
			url := "jdbc:postgresql://" + secret["host"] + ":" + secret["port"] + "/" + secret["database"] + "?sslmode=" + secret["sslmode"] + "&sslrootcert=" + rootCert
			return r.client(nil, java, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "--class-path", driver, "testdata/Query.java", url, secret["username"], secret["password"], "SET ROLE NONE", encrypted)
		}
		query(mount + "/" + secret["sslrootcert"]).want("t")
		query(otherFile).wantFailure("SSL error")
	})
}
