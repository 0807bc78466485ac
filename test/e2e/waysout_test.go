package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestRetryCommandActsAtOnce(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	e.Broker.Next(fb.Bind).Header("Retry-After", "600").Reply(429, `{}`)
	app := e.Binding("app", "db")
	e.Create(app)
	e.WaitReason(app, condition.BrokerBusy)
	chandlerIn(e, "retry", "bindings", "app").OK()
	e.WaitReady(app)

	fetched := e.Broker.Count(fb.Catalog)
	wantSaid(e, e.Chandler("retry", "broker", e.Broker.Object.Name).OK(), harness.GlobalNamespace+"/")
	e.WaitCalls(e.Broker, fb.Catalog, fetched+1)
}

func TestAbandonWithNoTerminalNeedsYes(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	e.Run("y\n", harness.Binary(t), "abandon", "instance", "db", "-n", e.Namespace).Fails(db.Status.ExternalID, "--yes")
	if e.Get(db); db.DeletionTimestamp != nil || db.Annotations[v1.AbandonAnnotation] != "" {
		t.Error("the instance was touched")
	}
}

func TestAbandonAsksOnATerminal(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	answer := func(line string) (string, error) {
		keyboard, terminal, err := pty.Open()
		e.Must(err)
		defer keyboard.Close()
		defer terminal.Close()
		_, err = keyboard.WriteString(line + "\n")
		e.Must(err)
		cmd := exec.CommandContext(t.Context(), harness.Binary(t), "abandon", "si/db", "-n", e.Namespace, "--kubeconfig", e.Kubeconfig)
		cmd.Stdin = terminal
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	out, err := answer("")
	wantSaid(e, out, db.Status.ExternalID, "[y/N]", "nothing was changed")
	if e.Get(db); err == nil || db.DeletionTimestamp != nil {
		t.Fatal("an empty answer was taken for a yes")
	}
	_, err = answer("y")
	e.Must(err)
	e.WaitGone(db)
	wantChanges(e, fb.Provision)
}

func TestWaysOutTellAUserWithoutRightsWhoHasThem(t *testing.T) {
	e := harness.New(t)
	db, id := e.Provision("db"), retainedService(e, "kept")
	e.Kubectl("create", "role", "editor", "--verb=get,list,patch", "--resource=serviceinstances.chandler.dev").OK()
	e.Kubectl("create", "rolebinding", "editor", "--role=editor", "--user=developer").OK()
	for command, who := range map[string]string{
		"get receipts":              "an operator",
		"discard " + id:             "an operator",
		"adopt kept":                "an operator",
		"claim --all -A":            "an operator",
		"retry binding app":         "an admin of namespace " + e.Namespace,
		"abandon instance db --yes": "an admin of namespace " + e.Namespace,
	} {
		result := chandlerIn(e, append(strings.Fields(command), "--as", "developer")...)
		if result.Fails("you may not", who); strings.Count(result.Stderr, "\n") != 1 {
			t.Errorf("%s: want one line, got:\n%s", command, result.Stderr)
		}
	}
	if e.Get(db); db.Annotations[v1.AbandonAnnotation] != "" {
		t.Error("the refused command left its request on the instance")
	}
}

func TestWaysOutExplainMistakes(t *testing.T) {
	e := harness.Unregistered(t)
	empty := filepath.Join(t.TempDir(), "kubeconfig")
	e.Must(os.WriteFile(empty, nil, 0o600))
	for command, want := range map[string]string{
		"retry db":                          "usage: chandler retry instance|binding|broker NAME",
		"abandon broker data":               `"broker" is not a kind`,
		"claim -A":                          "-A needs --all",
		"get pods":                          "usage: chandler get instances|",
		"retry instance absent":             `has no instance "absent"`,
		"retry si/db --context absent":      `"absent" does not exist`,
		"retry si/db --kubeconfig=" + empty: "no cluster is configured",
	} {
		e.Chandler(strings.Fields(command)...).Fails(want)
	}
}

func TestReceiptsAreListedAsPlainText(t *testing.T) {
	e := harness.New(t)
	stored := storedReceipt(retainedService(e, "db"))
	e.Edit(stored, func() { stored.Data["plan"] = "small\x1b[2J\tplan\nrow" })
	if out := chandlerIn(e, "get", "receipts").OK(); strings.ContainsAny(out, "\x1b\t") || strings.Count(out, "\n") != 2 {
		t.Errorf("want a heading and one plain row, got %q", out)
	}
	e.Edit(stored, func() { stored.Data["version"] = "99" })
	wantSaid(e, chandlerIn(e, "get", "receipts").Stderr, stored.Name, `version "99"`)
	e.Remove(stored)
}
