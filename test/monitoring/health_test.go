package monitoring

import (
	"net/http"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func toLua(l *lua.LState, value any) lua.LValue {
	table := l.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(l, item))
		}
	case map[string]any:
		for key, member := range value {
			table.RawSetString(key, toLua(l, member))
		}
	}
	return table
}

// judge has kstatus and Argo CD's script look at an object as the API server gives it.
func judge(e *harness.Env, obj client.Object, kstatus status.Status, argo, message string) {
	e.T.Helper()
	kind, err := e.Client.GroupVersionKindFor(obj)
	e.Must(err)
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(kind)
	e.Must(e.Client.Get(e.T.Context(), client.ObjectKeyFromObject(obj), live))
	result, err := status.Compute(live)
	e.Must(err)
	if result.Status != kstatus {
		e.T.Errorf("kstatus calls the %s %s (%s), not %s", kind.Kind, result.Status, result.Message, kstatus)
	}

	l := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer l.Close()
	l.Pop(lua.OpenBase(l))
	l.SetGlobal("obj", toLua(l, live.Object))
	e.Must(l.DoFile(config + "argocd/health.lua"))
	health := l.CheckTable(-1)
	if got, said := health.RawGetString("status").String(), health.RawGetString("message").String(); got != argo || !strings.Contains(said, message) {
		e.T.Errorf("Argo CD calls the %s %s (%s), not %s (%s)", kind.Kind, got, said, argo, message)
	}
}

func TestKstatusAndArgoCDJudgeEveryStage(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.InstallTypes(t)
	e := c.Unregistered(t)
	broker, db, app := e.Broker.Object, e.Instance("db"), e.Binding("app", "db")
	all := func(kstatus status.Status, argo, message string) {
		t.Helper()
		for _, obj := range []client.Object{broker, db, app} {
			judge(e, obj, kstatus, argo, message)
		}
	}

	t.Log("new")
	e.Create(e.Broker.Login, broker, db, app)
	all(status.InProgressStatus, "Progressing", "see this generation")

	t.Log("waiting")
	hang := e.Broker.Every(fb.Catalog).Hang()
	controller := c.StartController(t)
	e.WaitReconciling(broker, "FetchingCatalog")
	e.WaitReconciling(db, condition.WaitingForCatalog)
	e.WaitReconciling(app, condition.WaitingForInstance)
	all(status.InProgressStatus, "Progressing", ": ")

	t.Log("ready")
	hang.Release()
	e.WaitReady(broker, db, app)
	all(status.CurrentStatus, "Healthy", "")

	t.Log("edited, and then updating")
	controller.Stop(t)
	update := e.Broker.Next(fb.Update).Async(fb.Async{Held: true})
	e.Edit(db, func() { db.Spec.Plan = fb.LargePlan })
	judge(e, db, status.InProgressStatus, "Progressing", "see this generation")
	controller.Start(t)
	e.WaitReconciling(db, condition.Updating)
	judge(e, db, status.InProgressStatus, "Progressing", "Updating")
	update.Release()
	e.WaitReady(db)

	t.Log("stalled, though still usable")
	e.Edit(db, func() { db.Spec.Plan = "huge" })
	e.WaitStalled(db, condition.PlanNotFound)
	judge(e, db, status.FailedStatus, "Degraded", "huge")
	e.Broker.Every(fb.Catalog).Reply(http.StatusUnauthorized, "{}")
	e.Retry(broker)
	e.WaitStalled(broker, condition.Unauthorized)
	judge(e, broker, status.FailedStatus, "Degraded", "Unauthorized")

	t.Log("stalled from the start")
	clash := e.Binding("clash", "db")
	e.Edit(db, func() { db.Spec.Plan = fb.LargePlan })
	e.Create(e.Secret("clash", "mine", "yes"), clash)
	e.WaitStalled(clash, condition.SecretConflict)
	judge(e, clash, status.FailedStatus, "Degraded", "SecretConflict")

	t.Log("suspended")
	e.Edit(broker, func() { broker.Spec.Suspend = true })
	e.WaitFor(broker, "the suspension", func() bool {
		return harness.Condition(broker, v1.ConditionReady).Reason == string(condition.Suspended)
	})
	judge(e, broker, status.CurrentStatus, "Suspended", "spec.suspend")
}
