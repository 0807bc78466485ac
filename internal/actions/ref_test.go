package actions

import "testing"

func TestKindsAreReadAsKubectlReadsThem(t *testing.T) {
	for want, words := range map[Kind][]string{
		Instance: {"instance", "instances", "si", "sinstance", "ServiceInstance", "serviceinstances.chandler.dev", "serviceinstances.v1.chandler.dev"},
		Binding:  {"binding", "bindings", "sb", "sbinding", "servicebinding.chandler.dev"},
		Broker:   {"broker", "brokers", "sbroker", "servicebrokers"},
		"":       {"", "s", "service", "pod", "servicebindings.servicebinding.io"},
	} {
		for _, word := range words {
			if got, ok := ParseKind(word); got != want || ok != (want != "") {
				t.Errorf("ParseKind(%q) = %q, %t; want %q", word, got, ok, want)
			}
		}
	}
}
