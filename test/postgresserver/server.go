// Package postgresserver starts real PostgreSQL servers for tests. CHANDLER_POSTGRES picks the version.
package postgresserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/chandler-catalog/chandler/test/controlplane"
	"github.com/chandler-catalog/chandler/test/harness"
)

const (
	superPassword = "only-for-tests"
	// nobody runs the server when the tests run as root, which PostgreSQL refuses.
	nobody = 65534
)

// Server is a PostgreSQL server on loopback.
type Server struct {
	// Address is a loopback address and a port.
	Address string
	// Major is the major version.
	Major int
	// Programs is the folder that holds the server's programs, psql and pg_dump among them.
	Programs string

	dir string
	// The keeper stops the server and removes its files once lifeline is closed, as it is however this process ends.
	keeper         *exec.Cmd
	lifeline       io.Closer
	releaseAddress func() error
}

// keeperScript takes the programs' folder and the server's.
const keeperScript = `trap '' HUP TERM
read -r line
"$1/pg_ctl" stop --pgdata "$2/data" --mode immediate
rm -rf "$2"`

const baseSettings = `
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
full_page_writes = off
shared_buffers = 32MB
max_connections = 200
max_prepared_transactions = 10
log_min_messages = log
log_checkpoints = off
`

var errNoPostgres = errors.New("no PostgreSQL can be had; install version 14 or later, or micromamba")

var findPrograms = sync.OnceValues(func() (string, error) {
	find := exec.CommandContext(context.Background(), "bash", harness.ProjectFile("hack/postgres.sh"))
	find.Stderr = os.Stderr
	programs, err := find.Output()
	if find.ProcessState.ExitCode() == 3 {
		return "", errNoPostgres
	}
	return strings.TrimSpace(string(programs)), err
})

var shared = sync.OnceValues(func() (*Server, error) {
	s, err := prepare()
	if err == nil {
		err = s.initialize(Options{})
	}
	return s, err
})

// Shared returns the one server that the tests of this process have in common. Where no PostgreSQL can be had it
// skips the test, or fails it if CHANDLER_REQUIRE_ALL is 1.
func Shared(t testing.TB) *Server {
	t.Helper()
	s, err := shared()
	check(t, err)
	return s
}

// Options set up a server.
type Options struct {
	// Settings are lines for postgresql.conf.
	Settings []string
	// Files go in the data folder, as server.crt and server.key must.
	Files map[string][]byte
}

// New starts a server that is the test's own. It skips or fails as [Shared] does.
func New(t testing.TB, opts Options) *Server {
	t.Helper()
	s := prepareFor(t)
	check(t, s.initialize(opts))
	return s
}

// NewStandby starts a hot standby that streams from s.
func (s *Server) NewStandby(t testing.TB) *Server {
	t.Helper()
	standby := prepareFor(t)
	standby.Major = s.Major
	check(t, standby.run("pg_basebackup", "--dbname", s.SuperURI("postgres"), "--pgdata", "data", "--write-recovery-conf", "--checkpoint", "fast", "--no-sync"))
	standby.Start(t)
	return standby
}

// BeginShutdown has the server refuse new connections, and stop once the open ones end, as it does on SIGTERM.
func (s *Server) BeginShutdown(t testing.TB) {
	t.Helper()
	check(t, s.run("pg_ctl", "stop", "--pgdata", "data", "--mode", "smart", "--no-wait"))
}

// Stop shuts the server down, and ends its sessions.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	check(t, s.run("pg_ctl", "stop", "--pgdata", "data", "--mode", "fast"))
}

// Start starts a stopped server, at the same address.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	check(t, s.start())
}

// Promote makes a standby a primary.
func (s *Server) Promote(t testing.TB) {
	t.Helper()
	check(t, s.run("pg_ctl", "promote", "--pgdata", "data"))
}

// Log returns what the server has logged.
func (s *Server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // There is none before the first start.
	return string(log)
}

// WriteFile stores a file that the server can read, and returns its path.
func (s *Server) WriteFile(t testing.TB, name string, content []byte) string {
	t.Helper()
	check(t, s.write(name, content))
	return filepath.Join(s.dir, name)
}

// URI says how to log in to a database.
func (s *Server) URI(user, password, database string) string {
	return "postgresql://" + user + ":" + password + "@" + s.Address + "/" + database + "?sslmode=disable"
}

// SuperURI says how to log in to a database as the superuser.
func (s *Server) SuperURI(database string) string { return s.URI("super", superPassword, database) }

func check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errNoPostgres) && os.Getenv("CHANDLER_REQUIRE_ALL") != "1" {
		t.Skip(err)
	} else if err != nil {
		t.Fatalf("running PostgreSQL: %v", err)
	}
}

func prepareFor(t testing.TB) *Server {
	t.Helper()
	s, err := prepare()
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(s.lifeline.Close(), s.keeper.Wait(), s.releaseAddress())) })
	return s
}

// prepare gives a server its folder, its address and its keeper.
func prepare() (s *Server, err error) {
	s = &Server{}
	if s.Programs, err = findPrograms(); err != nil {
		return nil, err
	}
	if s.Address, s.releaseAddress, err = controlplane.ReserveAddress(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "chandler-postgres-"); err != nil {
		return nil, err
	}
	if err := handOver(s.dir); err != nil {
		return nil, err
	}
	s.keeper = s.command("/bin/sh", "-c", keeperScript, "sh", s.Programs, s.dir)
	if s.lifeline, err = s.keeper.StdinPipe(); err != nil {
		return nil, err
	}
	return s, s.keeper.Start()
}

// initialize makes a new data folder, and starts the server on it.
func (s *Server) initialize(opts Options) error {
	if err := s.write("password", []byte(superPassword)); err != nil {
		return err
	}
	if err := s.run("initdb", "--pgdata", "data", "--username", "super", "--pwfile", "password", "--auth", "scram-sha-256", "--locale", "C", "--no-sync"); err != nil {
		return err
	}
	version, err := os.ReadFile(filepath.Join(s.dir, "data", "PG_VERSION"))
	if err == nil {
		s.Major, err = strconv.Atoi(strings.TrimSpace(string(version)))
	}
	err = errors.Join(err, s.write("data/postgresql.auto.conf", []byte(baseSettings+strings.Join(opts.Settings, "\n")+"\n")))
	for name, content := range opts.Files {
		err = errors.Join(err, s.write("data/"+name, content))
	}
	if err != nil {
		return err
	}
	return s.start()
}

func (s *Server) start() error {
	_, port, _ := net.SplitHostPort(s.Address)
	return s.run("pg_ctl", "start", "--pgdata", "data", "--log", "log", "--options", "-p "+port, "--timeout", fmt.Sprint(2*harness.Timeout.Seconds()))
}

// run runs one of the server's programs, in the server's folder.
func (s *Server) run(program string, args ...string) error {
	if out, err := s.command(filepath.Join(s.Programs, program), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s%s", program, err, out, s.Log())
	}
	return nil
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")}, &syscall.SysProcAttr{Setpgid: true}
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (s *Server) write(name string, content []byte) error {
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return err
	}
	return handOver(path)
}

// handOver gives a file to the user that runs the server.
func handOver(path string) error {
	if os.Getuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}
