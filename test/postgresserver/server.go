// Package postgresserver starts a real PostgreSQL for tests. CHANDLER_POSTGRES picks the version.
package postgresserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/chandler-catalog/chandler/test/harness"
)

const superPassword = "only-for-tests"

// Server is a running PostgreSQL.
type Server struct {
	// Address is a loopback address and a port.
	Address string
	// Major is the major version.
	Major int
	// lifeline is never closed. The server stops when this process lets go of it, however it ends.
	lifeline *os.File
}

// serverScript takes the programs' folder, a folder for the data, and a port.
const serverScript = `trap '' HUP TERM
echo ` + superPassword + ` >"$2/password"
"$1/initdb" --pgdata "$2/data" --username super --pwfile "$2/password" --auth scram-sha-256 --locale C --no-sync >&2 || { rm -rf "$2"; exit 1; }
"$1/postgres" -D "$2/data" -h 127.0.0.1 -p "$3" -k '' -c fsync=off -c full_page_writes=off -c shared_buffers=32MB \
	-c max_connections=200 -c max_prepared_transactions=10 -c log_min_messages=log -c log_checkpoints=off &
read -r line
kill -s QUIT $!
wait
rm -rf "$2"`

var errNoPostgres = errors.New("no PostgreSQL can be had; install version 14 or later, or micromamba")

var startServer = sync.OnceValues(func() (*Server, error) {
	ctx := context.Background()
	find := exec.CommandContext(ctx, "bash", harness.ProjectFile("hack/postgres.sh"))
	find.Stderr = os.Stderr
	programs, err := find.Output()
	if find.ProcessState.ExitCode() == 3 {
		return nil, errNoPostgres
	} else if err != nil {
		return nil, err
	}
	log, err := os.CreateTemp("", "chandler-postgres-log-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(log.Name())
	dir, err := os.MkdirTemp("", "chandler-postgres-")
	if err != nil {
		return nil, err
	}
	attributes := &syscall.SysProcAttr{Setpgid: true}
	if os.Getuid() == 0 {
		const nobody = 65534
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return nil, err
		}
	}

	probe, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{Address: probe.Addr().String()}
	if err := lingerAndClose(ctx, probe); err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(s.Address)
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", serverScript, "sh", strings.TrimSpace(string(programs)), dir, port)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.SysProcAttr = dir, []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")}, log, attributes
	if cmd.Stdin, s.lifeline, err = os.Pipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(2 * harness.Timeout); ; time.Sleep(100 * time.Millisecond) {
		conn, err := pgx.Connect(ctx, s.SuperURI("postgres"))
		if err == nil {
			defer conn.Close(ctx)
			version, _, _ := strings.Cut(conn.PgConn().ParameterStatus("server_version"), ".")
			s.Major, err = strconv.Atoi(version)
			return s, err
		}
		if time.Now().After(deadline) {
			said, _ := os.ReadFile(log.Name())
			return nil, fmt.Errorf("%w\n%s", err, said)
		}
	}
})

// lingerAndClose leaves a closed connection on the port, so that the system does not hand it out again for a while.
func lingerAndClose(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	client, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	defer client.Close()
	accepted, err := listener.Accept()
	if err != nil {
		return err
	}
	return accepted.Close()
}

// Shared returns the one server of this process. Where no PostgreSQL can be had it skips the test, or
// fails it if CHANDLER_REQUIRE_ALL is 1.
func Shared(t testing.TB) *Server {
	t.Helper()
	s, err := startServer()
	if errors.Is(err, errNoPostgres) && os.Getenv("CHANDLER_REQUIRE_ALL") != "1" {
		t.Skip(err)
	} else if err != nil {
		t.Fatalf("starting PostgreSQL: %v", err)
	}
	return s
}

// URI says how to log in to a database.
func (s *Server) URI(user, password, database string) string {
	return "postgresql://" + user + ":" + password + "@" + s.Address + "/" + database + "?sslmode=disable"
}

// SuperURI says how to log in to a database as the superuser.
func (s *Server) SuperURI(database string) string { return s.URI("super", superPassword, database) }
