package postgres

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/osb"
)

// loadPasswordPolicy builds testdata/passwords.c, and loads it into the admin's future sessions.
func (r *rig) loadPasswordPolicy(flags ...string) {
	r.t.Helper()
	printed, _ := exec.CommandContext(r.t.Context(), filepath.Join(r.Programs, "pg_config"), "--includedir", "--includedir-server").Output()
	headers := strings.Split(string(printed), "\n")
	if _, err := exec.LookPath("cc"); err != nil || len(headers) < 2 {
		r.t.Skip("needs a C compiler and pg_config")
	} else if _, err := os.Stat(filepath.Join(headers[1], "postgres.h")); err != nil {
		r.t.Skip("needs the server's C headers, which Debian has in postgresql-server-dev-VERSION")
	}
	if runtime.GOOS == "darwin" {
		flags = append(flags, "-undefined", "dynamic_lookup")
	}
	built := filepath.Join(r.t.TempDir(), "passwords.so")
	// The headers from conda-forge include a file that later C libraries merged into locale.h.
	missing := filepath.Dir(r.file("xlocale.h", "#include <locale.h>\n"))
	flags = append(flags, "-idirafter", missing, "-shared", "-fPIC", "-D_GNU_SOURCE", "-I", headers[0], "-I", headers[1], "-o", built, "testdata/passwords.c")
	if out, err := exec.CommandContext(r.t.Context(), "cc", flags...).CombinedOutput(); err != nil {
		r.t.Fatalf("%v\n%s", err, out)
	}
	module, err := os.ReadFile(built)
	r.ok(err)
	r.super("postgres").must("ALTER ROLE " + r.admin + " SET session_preload_libraries = '" + r.WriteFile(r.t, r.admin+".so", module) + "'").close()
}

var loginPassword = regexp.MustCompile(`[0-9a-f]{64}`)

func TestAServerThatRefusesHashesGetsPlainPasswordsAndLogsNone(t *testing.T) {
	r := newServer(t, "log_statement = all", "password_encryption = md5")
	r.super("postgres").must("SET password_encryption = 'scram-sha-256'", "ALTER ROLE "+r.admin+" PASSWORD '"+adminPassword+"'")
	r.loadPasswordPolicy()
	r.provider = r.start(plans)
	r.provision("db")
	_, err := r.tryBind("db", "b", "", "")
	r.wantKind(err, osb.Refused, "plainPasswords: true", "only supports being given plaintext passwords")
	r.wantKind(r.remove("db", "b"), osb.Gone)

	r.provider = r.start(plans + "plainPasswords: true")
	l := r.bind("db", "b", `{"lifetime": "1h"}`)
	r.connect(l.URI).must("CREATE TABLE t ()")
	r.super("postgres").want("SELECT left(rolpassword, 13) || ' ' || (rolvaliduntil > now()) FROM pg_authid WHERE rolname = '"+l.Username+"'", "SCRAM-SHA-256 true")
	if log := r.Log(); !strings.Contains(log, l.Username) || strings.Contains(log, l.Password) {
		t.Error("the server's log should hold the statement and not the password")
	}
	r.ok(r.remove("db", "b"))
	r.wantRefused(l.URI, badLogin)
}

func TestARefusedPlainPasswordIsInNoReplyAndNoLog(t *testing.T) {
	r := newAdmin(t)
	r.loadPasswordPolicy("-DREFUSE_PLAIN")
	r.super("postgres").must("ALTER ROLE " + r.admin + " SET log_min_messages = error")
	r.provider = r.start(plans + "plainPasswords: true")
	r.provision("db")
	_, err := r.tryBind("db", "b", "", "")
	r.wantKind(err, osb.Refused, "hexadecimal", "has no capital letter")
	if leaked := loginPassword.FindString(err.Error() + r.Log()); leaked != "" || !strings.Contains(r.Log(), "has no capital letter") {
		t.Errorf("the error and the server's log should hold the refusal, and no password; found %q", leaked)
	}
}
