package harness

import (
	"fmt"
	"testing"
	"time"
)

func TestARefusalFailsUnlessItIsExcused(t *testing.T) {
	c := &Cluster{}
	c.ExpectForbidden("ingresses", "shop")
	restart := time.Now()
	c.noteOutage(t.Context(), restart.Add(-time.Second))
	for _, test := range []struct {
		err   string
		at    time.Time
		fails bool
	}{
		{"secrets is forbidden", restart.Add(time.Hour), true},
		{"secrets is forbidden", restart, false},
		{"ingresses is forbidden in shop", restart.Add(time.Hour), false},
		{"ingresses is forbidden in billing", restart.Add(time.Hour), true},
	} {
		log := &Log{}
		fmt.Fprintf(log, "{\"time\":%q,\"err\":%q}\n", test.at.Format(time.RFC3339Nano), test.err)
		if err := c.refusals(log); (err != nil) != test.fails {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
