package packaging

import (
	"strings"
	"testing"
)

func TestAnOperatorsDoctorChecksTheLeader(t *testing.T) {
	e := emptyCluster(t)
	helm(e, "install", "chandler", chart, "--create-namespace", "--set-json", `operators=[{"kind":"Group","name":"platform"}]`).OK()
	pod := startPod(e)
	e.Register(e.Broker)
	doctor := func() string {
		return strings.Join(strings.Fields(e.Chandler("doctor", "--as", "operator", "--as-group", "platform").Stdout), " ")
	}
	if out := doctor(); !strings.Contains(out, "controller ok led by") {
		t.Errorf("with a leader: %s", out)
	}
	pod.Stop(t)
	if out := doctor(); !strings.Contains(out, "controller error") || !strings.Contains(out, "NoLeader") {
		t.Errorf("with none: %s", out)
	}
}
