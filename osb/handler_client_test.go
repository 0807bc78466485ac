package osb_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/osb"
)

type expiring struct {
	osb.Provider
	at time.Time
}

func (p expiring) Bind(context.Context, osb.BindRequest) (res osb.BindResult, err error) {
	res.Outcome, res.Binding = osb.Done, osb.Binding{Credentials: json.RawMessage(`{"a":1}`), Metadata: osb.BindingMetadata{ExpiresAt: p.at}}
	return res, nil
}

func TestChandlersOwnClientLearnsOfExpiryAtAnOldVersion(t *testing.T) {
	p := expiring{at: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}
	res, err := connect(t, p, "2.14").Bind(t.Context(), osb.BindRequest{Ref: osb.Ref{InstanceID: "i", BindingID: "b", ServiceID: "s", PlanID: "p"}})
	if err != nil || !res.Metadata.ExpiresAt.Equal(p.at) {
		t.Errorf("got %+v, %v", res.Metadata, err)
	}
}
