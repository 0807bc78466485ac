package cli

import (
	"bufio"
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestRunHandsOverToTheProgram(t *testing.T) {
	e := harness.New(t)
	e.Broker.OnBind(func(b *faultybroker.Binding) {
		b.Credentials = json.RawMessage(`{"host": "db.invalid", "ca-cert": "a\nb $c", "blob": "a\u0000b", "NODE_OPTIONS": "broker's"}`)
	})
	e.Provision("db")
	binding, stray := e.Binding("app", "db"), e.Binding("stray", "absent")
	binding.Spec.Secret.Template = map[string]v1.SecretTemplate{"JAVA_OPTS": "-Dhost={{ .host }}"}
	e.Create(binding, stray)
	e.WaitReady(binding)
	e.WaitReason(stray, condition.WaitingForInstance)
	run := func(args ...string) harness.Result {
		return e.Run("input", harness.Binary(t), append([]string{"run", "-n", e.Namespace}, args...)...)
	}

	got := run("app", "--", "sh", "-c", `cat; echo " $host $JAVA_OPTS $1"; env | grep -c "broker's"; exit 42`, "sh", "--help")
	if got.Code != 42 || got.Stdout != "input db.invalid -Dhost=db.invalid --help\n0\n" {
		t.Errorf("want the program's input, arguments, output and code; got %+v", got)
	}
	got.Fails("NODE_OPTIONS is left out", "blob is left out")
	if out := run("binding/app", "--prefix", "DB_", "--upper", "--", "sh", "-c", `echo "$DB_CA_CERT $DB_NODE_OPTIONS"`).OK(); out != "a\nb $c broker's\n" {
		t.Errorf("got %q", out)
	}
	if out := e.Chandler("__complete", "run", "-n", e.Namespace, "a").OK(); !strings.HasPrefix(out, "app\n:") {
		t.Errorf("want the binding's name completed, got %q", out)
	}
	run("app", "true").Fails("after -- the program")
	run("ap", "--", "true").Fails(`did you mean "app"`)
	run("stray", "--", "true").Fails("no credentials yet", `"absent"`)
	run("app", "--", "no-such-program").Fails(`cannot run "no-such-program"`)

	for script, want := range map[string]string{`trap "exit 7" TERM; echo up; while :; do sleep 0.05; done`: "exit status 7", "echo up; exec sleep 60": "signal: terminated"} {
		cmd := exec.CommandContext(t.Context(), harness.Binary(t), "run", "app", "-n", e.Namespace, "--kubeconfig", e.Kubeconfig, "--", "sh", "-c", script)
		out, err := cmd.StdoutPipe()
		e.Must(err)
		e.Must(cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		e.Must(err)
		e.Must(cmd.Process.Signal(syscall.SIGTERM))
		if err := cmd.Wait(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %s, got %v", script, want, err)
		}
	}
}
