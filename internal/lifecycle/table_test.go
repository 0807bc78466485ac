package lifecycle_test

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// overHTTP answers through the real client. Status 0 drops the connection, and -1 refuses it.
func overHTTP(t *testing.T, status int, body string) answer {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	if t.Cleanup(server.Close); status < 0 {
		server.Close()
	}
	client, err := osb.NewClient(osb.ClientConfig{URL: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return func(call lifecycle.Call) (out lifecycle.Outcome) {
		var result osb.InstanceResult
		var err error
		switch ref := (osb.Ref{InstanceID: call.ID, ServiceID: call.ServiceID, PlanID: call.Plan.ID}); call.Action {
		case record.Create:
			result, err = client.Provision(t.Context(), osb.ProvisionRequest{Ref: ref, OrganizationGUID: "o", SpaceGUID: "s", AcceptsIncomplete: true})
		case record.Update:
			result, err = client.Update(t.Context(), osb.UpdateRequest{Ref: ref, AcceptsIncomplete: true})
		case record.Delete:
			result.Result, err = client.Deprovision(t.Context(), osb.DeleteRequest{Ref: ref, AcceptsIncomplete: true})
		default:
			out.Progress, err = client.LastOperation(t.Context(), osb.PollRequest{Ref: ref, Operation: call.Token})
		}
		if out.Result = result.Result; err != nil && !errors.As(err, &out.Err) {
			out.Err = &osb.Error{Err: err}
		}
		return out
	}
}

func TestEachReplyToEachRequest(t *testing.T) {
	const (
		mitigate = "then Delete"
		broken   = "waits BrokerError"
		refused  = "stalls BrokerRefused"
	)
	// An empty update or delete is the same as create. kept says that a create leaves the id recorded.
	for _, row := range []struct {
		status                 int
		body                   string
		kept                   bool
		create, update, delete string
	}{
		{200, `{}`, true, "ready", "", "gone"},
		{200, `<html>`, true, broken, "", ""},
		{201, `{}`, true, "ready", broken, broken},
		{201, `[]`, true, mitigate, broken, broken},
		{202, `{"operation":"x"}`, true, "waits Provisioning", "waits Updating", "waits Deprovisioning"},
		{202, `{"operation":1}`, true, mitigate, broken, broken},
		{204, ``, true, mitigate, broken, broken},
		{302, ``, true, broken, "", ""},
		{400, `{}`, false, refused, "", ""},
		{401, ``, false, "stalls Unauthorized", "", ""},
		{403, `<html>`, false, "stalls Unauthorized", "", ""},
		{404, `{}`, false, refused, "", ""},
		{405, ``, false, refused, "", ""},
		{408, ``, false, "waits BrokerUnreachable", "", ""},
		{409, `{}`, false, "stalls IDConflict", refused, refused},
		{410, `{}`, false, refused, "", "gone"},
		{412, `{}`, false, "stalls VersionRefused", "", ""},
		{422, `{"error":"AsyncRequired"}`, false, refused, "", ""},
		{422, `{"error":"ConcurrencyError"}`, false, "waits BrokerBusy", "", ""},
		{422, `{"error":"MaintenanceInfoConflict"}`, false, "stalls MaintenanceConflict", "", refused},
		{422, `{"error":"RequiresApp"}`, false, refused, "", ""},
		{422, `{}`, false, refused, "", ""},
		{429, ``, false, "waits BrokerBusy", "", ""},
		{500, `{}`, true, mitigate, broken, broken},
		{504, `<html>`, true, mitigate, broken, broken},
		{0, `lost`, true, mitigate, broken, broken},
		{-1, `never sent`, false, "waits BrokerUnreachable", "", ""},
	} {
		t.Run(http.StatusText(row.status)+" "+row.body, func(t *testing.T) {
			broker := overHTTP(t, row.status, row.body)

			r := newRig(t, record.Instance)
			r.expect("Create, "+row.create, broker)
			if r.in.Delete = true; row.kept {
				r.in.Trigger = "deleted"
				r.expect("then Delete")
			} else {
				r.expect("gone")
			}

			r = readyInstance(t)
			r.in.Want.Plan = large
			r.expect("Update, "+cmp.Or(row.update, row.create), broker)
			if (r.record.Plan == large) != (r.result.Problem == nil) {
				t.Errorf("the plan in effect is %v, with the problem %v", r.record.Plan, r.result.Problem)
			}

			r = readyInstance(t)
			r.in.Delete = true
			if r.expect("Delete, "+cmp.Or(row.delete, row.create), broker); !r.result.Gone && row.status != 202 {
				r.says("chandler abandon instance orders -n shop")
				r.sleep()
				r.expect("then Delete")
			}

			// None of these replies holds a state, so none ends an operation, but for a deletion's 410.
			r = newRig(t, record.Instance)
			r.run(accepted)
			r.sleep()
			r.expect("Poll, waits Provisioning", broker)
			r.in.Delete = true
			r.run(accepted)
			r.sleep()
			if got := r.run(broker); strings.HasSuffix(got, "gone") != (row.status == 410) {
				t.Errorf("polling a deletion: %s", got)
			}
			if row.status == 400 || row.status == 404 {
				r.sleep()
				r.expect("then Delete")
			}
		})
	}
}

func TestAnUpdateThatMayHaveWorkedIsUndoneWhenTheSpecGoesBack(t *testing.T) {
	for _, row := range []struct {
		status     int
		body, want string
	}{
		{200, `<html>`, "then Update"}, {201, `[]`, "then Update"}, {202, `[]`, "then Update"}, {204, ``, "then Update"},
		{302, ``, "then Update"}, {502, ``, "then Update"}, {0, ``, "then Update"}, {500, `{}`, "ready"}, {422, `{}`, "ready"},
	} {
		r := readyInstance(t)
		r.in.Want.Plan = large
		r.run(overHTTP(t, row.status, row.body))
		r.in.Want.Plan, r.in.Trigger = small, "2"
		if got := r.run(); got != row.want {
			t.Errorf("%d %s: got %q, want %q", row.status, row.body, got, row.want)
		}
	}
}

func TestTheEndOfEachOperation(t *testing.T) {
	for _, row := range []struct {
		action            record.Action
		succeeded, failed string
	}{
		{record.Create, "ready", "then Delete"},
		{record.Update, "ready", "stalls UpdateFailed"},
		{record.Delete, "gone", "waits OperationFailed"},
	} {
		for end, want := range map[osb.State]string{osb.StateSucceeded: row.succeeded, osb.StateFailed: row.failed} {
			r := newRig(t, record.Instance)
			if row.action != record.Create {
				r.run(done)
				r.in.Want.Plan, r.in.Delete = large, row.action == record.Delete
			}
			r.run(accepted)
			r.sleep()
			r.expect("Poll, "+want, state(end))
			if poll := r.calls[0]; poll.Token != "op" || poll.Plan != small {
				t.Errorf("the poll of a %s is %+v", row.action, poll)
			}
		}
	}
}
