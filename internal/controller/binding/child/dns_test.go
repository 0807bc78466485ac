package child

import "testing"

func TestTheClusterDomainComesFromAPodsSearchDomains(t *testing.T) {
	for settings, want := range map[string]string{
		"nameserver 10.96.0.10\nsearch chandler-system.svc.corp.example svc.corp.example corp.example\noptions ndots:5\n": "corp.example",
		"search svc.svc.cluster.test. svc.cluster.test. cluster.test.":                                                    "cluster.test",
		"search office.example.com svc.example.com\n":                                                                     "cluster.local",
		"": "cluster.local",
	} {
		if got := domainIn(settings); got != want {
			t.Errorf("%q gives %s, want %s", settings, got, want)
		}
	}
}
