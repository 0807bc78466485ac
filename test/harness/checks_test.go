package harness

import (
	"encoding/base64"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

func TestSecretsAreFoundPlainAndEncoded(t *testing.T) {
	c := &Cluster{secrets: []string{SecretPrefix}}
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for text, want := range map[string]bool{
		"nothing to see":              false,
		"sent " + SecretPrefix + "1":  true,
		encode(SecretPrefix + "more"): true,
		"Basic " + encode(faultybroker.Username+":"+faultybroker.Password): true,
	} {
		if err := c.leak("a log", text); (err != nil) != want {
			t.Errorf("%q: got %v, want a finding: %t", text, err, want)
		}
	}
}

func TestCrashesAreFound(t *testing.T) {
	for log, want := range map[string]bool{
		`{"msg":"starting"}`:         false,
		`{"msg":"Observed a panic"}`: true,
		"WARNING: DATA RACE\n":       true,
		"panic: runtime error":       true,
	} {
		if err := crash(log); (err != nil) != want {
			t.Errorf("%q: got %v, want a finding: %t", log, err, want)
		}
	}
}

func TestInconsistentConditionsAreFound(t *testing.T) {
	e := &Env{Cluster: &Cluster{secrets: []string{SecretPrefix}}}
	var (
		ready       = metav1.Condition{Type: v1.ConditionReady, Status: metav1.ConditionTrue}
		notReady    = metav1.Condition{Type: v1.ConditionReady, Status: metav1.ConditionFalse}
		reconciling = metav1.Condition{Type: v1.ConditionReconciling, Status: metav1.ConditionTrue}
		stalled     = metav1.Condition{Type: v1.ConditionStalled, Status: metav1.ConditionTrue}
		telling     = metav1.Condition{Type: v1.ConditionStalled, Status: metav1.ConditionTrue, Message: SecretPrefix}
	)
	for want, cases := range map[bool][][]metav1.Condition{
		false: {nil, {ready}, {stalled, ready}, {reconciling, notReady}},
		true:  {{stalled}, {notReady}, {reconciling, stalled, notReady}, {telling, notReady}},
	} {
		for _, list := range cases {
			instance := &v1.ServiceInstance{}
			instance.Status.Conditions = list
			if err := e.inspect(instance); (err != nil) != want {
				t.Errorf("got %v, want a finding: %t%s", err, want, conditions(instance))
			}
		}
	}
}
