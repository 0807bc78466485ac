package cli

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A sitting is one command on a pseudo-terminal.
type sitting struct {
	e        *harness.Env
	cmd      *exec.Cmd
	keyboard *os.File
	closed   chan struct{}

	mu    sync.Mutex
	shown strings.Builder
}

func sitDown(e *harness.Env, line string, environment ...string) *sitting {
	e.T.Helper()
	ctx, cancel := context.WithTimeout(e.T.Context(), 2*harness.Timeout)
	s := &sitting{e: e, cmd: exec.CommandContext(ctx, harness.Binary(e.T), wordsOf(e, line)...), closed: make(chan struct{})}
	s.cmd.Env = append([]string{"KUBECONFIG=" + e.Kubeconfig, "TERM=xterm"}, environment...)
	var err error
	s.keyboard, err = pty.StartWithSize(s.cmd, &pty.Winsize{Rows: 30, Cols: 100})
	e.Must(err)
	go func() {
		defer close(s.closed)
		_, _ = io.Copy(s, s.keyboard) // A terminal ends with an error.
	}()
	e.T.Cleanup(func() {
		cancel()
		s.keyboard.Close()
		e.T.Logf("$ chandler %s\n%q", line, s.screen())
	})
	return s
}

func (s *sitting) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.Write(p)
}

func (s *sitting) screen() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.String()
}

// answer waits until a text has been shown, and then types.
func (s *sitting) answer(text, keys string) {
	s.e.T.Helper()
	s.e.Eventually("the text "+text, func() bool { return strings.Contains(s.screen(), text) })
	_, err := s.keyboard.WriteString(keys)
	s.e.Must(err)
}

// end waits for the command to exit with a code, and returns all that it showed.
func (s *sitting) end(code int) string {
	s.e.T.Helper()
	<-s.closed
	if err := s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != code {
		s.e.T.Fatalf("want exit code %d, got %v", code, err)
	}
	return s.screen()
}

func TestATerminalIsAskedForWhatIsMissingAndBeforeALoss(t *testing.T) {
	e := newStore(t)
	const down, backspace = "\x1b[B", "\x7f"
	building := e.Broker.Next(fb.Provision).Async(fb.Async{Held: true, Progress: "copying-disks"})
	s := sitDown(e, "provision db --class $CLASS --wait")
	s.answer("90 USD/month", down+"\r")
	s.answer("Disk size", "2\r")
	s.answer("must be at least 5", backspace+"20\r")
	s.answer("eu", down+"\r")
	s.answer("at least 8 characters", storePassword+"\r")
	s.answer("copying-disks", "")
	building.Release()
	if shown := s.end(0); strings.Contains(shown, storePassword) || !strings.Contains(shown, "plan large") {
		t.Error("want the large plan, and the password hidden")
	}
	wantSent(e, fb.Provision, `{"admin":{"password":"`+storePassword+`"},"region":"us","storageGB":20}`)

	colour := regexp.MustCompile(`\x1b\[[0-9;]*m`)
	if !colour.MatchString(sitDown(e, "get instances").end(0)) || strings.Contains(sitDown(e, "get instances", "NO_COLOR=1").end(0), "\x1b") {
		t.Error("want colour on a terminal, except under NO_COLOR")
	}

	db := e.Instance("db")
	s = sitDown(e, "deprovision db")
	s.answer("[y/N]", "\r")
	wantWords(t, s.end(1), "with all its data", "nothing was changed")
	if e.Get(db); db.DeletionTimestamp != nil {
		t.Fatal("an empty answer was taken for a yes")
	}

	// What was agreed to is no longer what a deletion would do.
	e.Edit(db, func() { db.Spec.DeletionPolicy = "Retain" })
	s = sitDown(e, "deprovision db")
	s.answer("leaves its", "")
	e.Edit(db, func() { db.Spec.DeletionPolicy = "Delete" })
	s.answer("[y/N]", "y\r")
	wantWords(t, s.end(1), "changed meanwhile")

	s = sitDown(e, "deprovision db --wait")
	s.answer("[y/N]", "y\r")
	s.end(0)
	e.WantCalls(fb.Deprovision, 1)
}

func TestKubectlRunsAndCompletesThePlugin(t *testing.T) {
	e := newStore(t)
	e.Create(e.Instance("orders"))
	folder := t.TempDir()
	for _, name := range []string{"kubectl-chandler", "kubectl_complete-chandler"} {
		e.Must(os.Symlink(harness.Binary(t), filepath.Join(folder, name)))
	}
	kubectl := func(args ...string) string {
		return e.Run("", "env", append([]string{"PATH=" + folder, e.ControlPlane.Kubectl}, args...)...).OK()
	}
	wantWords(t, kubectl("chandler", "--help"), "Use services: marketplace", "kubectl chandler [command]")
	wantWords(t, kubectl("__complete", "chandler", "bind", "-n", e.Namespace, "or"), "orders :4")

	class := e.Broker.Service.Name
	for line, want := range map[string]string{
		"retry instance o":                                  "orders :4",
		"provision db --class $CLASS --plan l":              "large 90 USD/month; The large plan :4",
		"provision db --class $CLASS --plan small -p admin": "admin.name= admin.password= :6",
		"update orders -p region=":                          "region=eu region=us :4",
		"marketplace $CLASS --plan l":                       "large 90 USD/month; The large plan :4",
		"describe plan $CLASS/s":                            class + "/small The small plan :4",
	} {
		words := strings.Fields(strings.ReplaceAll(line, "$CLASS", class))
		out := e.Chandler(append([]string{"__complete", words[0], "-n", e.Namespace}, words[1:]...)...).OK()
		if got := strings.Join(strings.Fields(out), " "); got != want {
			t.Errorf("%s: completed with %q, want %q", line, got, want)
		}
	}
}
