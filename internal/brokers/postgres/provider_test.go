package postgres

import (
	"strings"
	"testing"
)

func TestOnlyServersBelow16AreAskedForTheAdminOption(t *testing.T) {
	for version, want := range map[string]bool{"14.20": true, "15.18 (Debian 15.18-0+deb12u1)": true, "16beta1": false, "17.14": false, "18.6": false} {
		if got := membershipOn(version); strings.Contains(got, "ADMIN") != want {
			t.Errorf("%s: got %q", version, got)
		}
	}
}
