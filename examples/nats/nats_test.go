package nats

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	client "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chandler-catalog/chandler/osb"
)

const patience = 30 * time.Second

var small, medium = plans[0], plans[1]

type fixture struct {
	*testing.T
	p *Provider
}

func start(t *testing.T) fixture {
	t.Parallel()
	p, err := Start(0)
	f := fixture{t, p}
	f.ok(err)
	t.Cleanup(func() { f.ok(p.Close()) })
	return f
}

func (f fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) fails(err error, kind osb.Kind, words string) {
	f.Helper()
	if err == nil || osb.KindOf(err) != kind || !strings.Contains(err.Error(), words) {
		f.Fatalf("got %v (%v), want %v with %q", err, osb.KindOf(err), kind, words)
	}
}

func ref(instance, binding string, p plan) osb.Ref {
	return osb.Ref{InstanceID: instance, BindingID: binding, ServiceID: serviceID, PlanID: p.id}
}

func (f fixture) provision(id string, p plan, parameters string) (osb.InstanceResult, error) {
	return f.p.Provision(f.Context(), osb.ProvisionRequest{Ref: ref(id, "", p), Parameters: []byte(parameters)})
}

func (f fixture) update(p plan, parameters string) error {
	_, err := f.p.Update(f.Context(), osb.UpdateRequest{Ref: ref("a", "", p), Parameters: []byte(parameters)})
	return err
}

func (f fixture) bind(instance, id, parameters string) (osb.BindResult, error) {
	return f.p.Bind(f.Context(), osb.BindRequest{Ref: ref(instance, id, small), Parameters: []byte(parameters)})
}

func (f fixture) credentials(result osb.BindResult, err error) (c credentials) {
	f.Helper()
	f.ok(err)
	f.ok(json.Unmarshal(result.Credentials, &c))
	return c
}

// user makes sure of a small instance, and binds it.
func (f fixture) user(instance, id string) credentials {
	f.Helper()
	_, err := f.provision(instance, small, "")
	f.ok(err)
	return f.credentials(f.bind(instance, id, ""))
}

func (f fixture) connect(c credentials, options ...client.Option) *client.Conn {
	f.Helper()
	conn, err := client.Connect(c.URI, append(options, client.NoReconnect(), client.Timeout(patience))...)
	f.ok(err)
	f.Cleanup(conn.Close)
	return conn
}

func (f fixture) refused(uri string) {
	f.Helper()
	conn, err := client.Connect(uri, client.Timeout(patience))
	if !errors.Is(err, client.ErrAuthorization) {
		conn.Close()
		f.Fatalf("connecting gave %v, want an authorization error", err)
	}
}

func (f fixture) subscribe(conn *client.Conn) *client.Subscription {
	f.Helper()
	sub, err := conn.SubscribeSync("news")
	f.ok(err)
	f.ok(conn.Flush())
	return sub
}

func (f fixture) publish(conn *client.Conn, text string) {
	f.Helper()
	f.ok(conn.Publish("news", []byte(text)))
	f.ok(conn.Flush())
}

func (f fixture) next(sub *client.Subscription, want string) {
	f.Helper()
	msg, err := sub.NextMsg(patience)
	f.ok(err)
	if string(msg.Data) != want {
		f.Fatalf("received %q, want %q", msg.Data, want)
	}
}

func (f fixture) closed(sub *client.Subscription) {
	f.Helper()
	if _, err := sub.NextMsg(patience); !errors.Is(err, client.ErrConnectionClosed) {
		f.Fatalf("got %v, want a closed connection", err)
	}
}

func (f fixture) stream(conn *client.Conn, config jetstream.StreamConfig) error {
	js, err := jetstream.New(conn)
	f.ok(err)
	_, err = js.CreateStream(f.Context(), config)
	return err
}

// fill creates streams until the account's limit refuses one, and returns how many it then has.
func (f fixture) fill(conn *client.Conn) int {
	f.Helper()
	for n := range 100 {
		if err := f.stream(conn, jetstream.StreamConfig{Name: fmt.Sprint("s", n)}); err != nil {
			f.fails(err, osb.Unknown, "maximum number of streams")
			return n
		}
	}
	return 100
}

func TestAccountsDoNotSeeEachOther(t *testing.T) {
	f := start(t)
	a, b := f.connect(f.user("a", "1")), f.connect(f.user("b", "2"))
	subA, subB := f.subscribe(f.connect(f.user("a", "3"))), f.subscribe(b)
	f.publish(a, "for a")
	f.publish(b, "for b")
	f.next(subA, "for a")
	f.next(subB, "for b")

	f.ok(f.stream(a, jetstream.StreamConfig{Name: "orders"}))
	js, err := jetstream.New(b)
	f.ok(err)
	if _, err := js.Stream(t.Context(), "orders"); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("looking up the other account's stream gave %v", err)
	}
}

func TestCredentialsAndEndpointsNameTheServer(t *testing.T) {
	f := start(t)
	c := f.user("a", "1")
	address := fmt.Sprintf("%s:%d", c.Host, c.Port)
	f.connect(credentials{URI: address}, client.UserInfo(c.Username, c.Password))
	f.refused("nats://" + address)
	f.refused("nats://" + c.Username + ":wrong@" + address)

	fetched, err := f.p.FetchBinding(t.Context(), ref("a", "1", small))
	if again := f.credentials(osb.BindResult{Binding: fetched}, err); again != c {
		t.Errorf("fetched %+v, want %+v", again, c)
	}
	want := []osb.Endpoint{{Host: "127.0.0.1", Ports: []string{strconv.Itoa(c.Port)}, Protocol: "tcp"}}
	if diff := cmp.Diff(want, fetched.Endpoints); diff != "" {
		t.Error(diff)
	}
}

func TestPlanAndParametersLimitAnAccount(t *testing.T) {
	f := start(t)
	_, err := f.provision("a", small, `{"maxStreams": 2}`)
	f.ok(err)
	conn := f.connect(f.credentials(f.bind("a", "1", "")))
	big := jetstream.StreamConfig{Name: "s0", MaxBytes: int64(small.diskMiB)*mib + 1}
	f.fails(f.stream(conn, big), osb.Unknown, "insufficient storage")
	big = jetstream.StreamConfig{Name: "s0", MaxBytes: int64(small.memoryMiB)*mib + 1, Storage: jetstream.MemoryStorage}
	f.fails(f.stream(conn, big), osb.Unknown, "insufficient memory")
	if n := f.fill(conn); n != 2 {
		t.Errorf("the account took %d streams, want 2", n)
	}
}

func TestUpdateChangesLimitsUnderALiveConnection(t *testing.T) {
	f := start(t)
	conn := f.connect(f.user("a", "1"))
	if n := f.fill(conn); n != small.streams {
		t.Errorf("the small plan took %d streams", n)
	}
	f.ok(f.update(medium, `{"maxStreams": 5}`))
	if n := f.fill(conn); n != 5 {
		t.Errorf("the account took %d streams, want 5", n)
	}
	f.fails(f.update(small, ""), osb.Refused, "maxStreams is 5")
	f.fails(f.update(small, `{"maxStreams": 3}`), osb.Refused, "has 5 streams")
	f.ok(f.update(plan{}, ""))

	got, err := f.p.FetchInstance(t.Context(), osb.Ref{InstanceID: "a"})
	f.ok(err)
	if diff := cmp.Diff(osb.Instance{ServiceID: serviceID, PlanID: medium.id, Parameters: []byte(`{"maxStreams":5}`)}, got); diff != "" {
		t.Error(diff)
	}
}

func TestUnbindClosesOnlyThatUsersConnections(t *testing.T) {
	f := start(t)
	leaving := f.user("a", "1")
	first, second := f.subscribe(f.connect(leaving)), f.subscribe(f.connect(leaving))
	staying := f.connect(f.user("a", "2"))
	sub := f.subscribe(staying)

	_, err := f.p.Unbind(t.Context(), osb.DeleteRequest{Ref: ref("a", "1", small)})
	f.ok(err)
	f.closed(first)
	f.closed(second)
	f.refused(leaving.URI)
	f.publish(staying, "still here")
	f.next(sub, "still here")

	_, err = f.p.Unbind(t.Context(), osb.DeleteRequest{Ref: ref("a", "1", small)})
	f.fails(err, osb.Gone, "")
	_, err = f.p.FetchBinding(t.Context(), ref("a", "1", small))
	f.fails(err, osb.NotFound, "")
}

func TestDeprovisionRemovesUsersAndData(t *testing.T) {
	f := start(t)
	const id = "../a"
	c := f.user(id, "1")
	conn := f.connect(c)
	f.ok(f.stream(conn, jetstream.StreamConfig{Name: "orders"}))
	stored, err := filepath.Glob(filepath.Join(f.p.dir, "*", "*", "streams", "orders"))
	if err != nil || len(stored) != 1 {
		t.Fatalf("the stream is stored in %v (%v)", stored, err)
	}
	sub := f.subscribe(conn)

	_, err = f.p.Deprovision(t.Context(), osb.DeleteRequest{Ref: ref(id, "", small)})
	f.ok(err)
	f.closed(sub)
	f.refused(c.URI)
	if _, err := os.Stat(stored[0]); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the stream's files are still there: %v", err)
	}
	_, err = f.p.Deprovision(t.Context(), osb.DeleteRequest{Ref: ref(id, "", small)})
	f.fails(err, osb.Gone, "")
	_, err = f.p.LastOperation(t.Context(), osb.PollRequest{Ref: ref(id, "", small)})
	f.fails(err, osb.Gone, "")
}

func TestRepeatsCreateNothingNew(t *testing.T) {
	f := start(t)
	c := f.user("a", "1")
	instance, err := f.provision("a", small, "{ }")
	f.ok(err)
	bound, err := f.bind("a", "1", "")
	if again := f.credentials(bound, err); again != c || bound.Outcome != osb.Existed || instance.Outcome != osb.Existed {
		t.Errorf("repeats gave %+v and %+v", instance, bound)
	}
	_, err = f.provision("a", medium, "")
	f.fails(err, osb.Conflict, "")
	_, err = f.bind("a", "1", `{"subscribeOnly": true}`)
	f.fails(err, osb.Conflict, "")
}

func TestSubscribeOnlyUserCannotPublishEvenAfterRotation(t *testing.T) {
	f := start(t)
	writer := f.connect(f.user("a", "writer"))
	old := f.credentials(f.bind("a", "old", `{"subscribeOnly": true}`))
	rotated := f.credentials(f.p.Bind(t.Context(), osb.BindRequest{Ref: ref("a", "new", small), PredecessorID: "old"}))
	if old.Password == rotated.Password {
		t.Error("rotation kept the password")
	}
	for _, c := range []credentials{old, rotated} {
		reader := f.connect(c, client.ErrorHandler(func(*client.Conn, *client.Subscription, error) {}))
		sub := f.subscribe(reader)
		f.publish(reader, "forbidden")
		f.publish(writer, "allowed")
		f.next(sub, "allowed")
	}
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	f := start(t)
	for parameters, words := range map[string]string{
		`{"maxStreams": 4}`:   "maxStreams",
		`{"maxStreams": "1"}`: "want integer",
		`{"streams": 1}`:      "streams",
		`[]`:                  "want object",
		`{`:                   "bad parameters",
	} {
		_, err := f.provision("a", small, parameters)
		f.fails(err, osb.Refused, words)
	}
	_, err := f.provision("a", plan{id: "huge"}, "")
	f.fails(err, osb.Refused, `"huge"`)
	_, err = f.bind("a", "1", "")
	f.fails(err, osb.NotFound, "no such instance")
}

func TestCatalogEncodesWithCosts(t *testing.T) {
	f := start(t)
	catalog, err := f.p.Catalog(t.Context(), osb.CatalogRequest{})
	f.ok(err)
	encoded, err := json.Marshal(catalog)
	f.ok(err)
	if want := `"costs":[{"amount":{"usd":5},"unit":"MONTHLY"}]`; !strings.Contains(string(encoded), want) {
		t.Errorf("the catalog lacks %s: %s", want, encoded)
	}
}

func TestAnUpdateThatNamesAnotherServiceAndNoPlanIsRefused(t *testing.T) {
	f := start(t)
	_, err := f.provision("a", small, "")
	f.ok(err)
	_, err = f.p.Update(f.Context(), osb.UpdateRequest{Ref: osb.Ref{InstanceID: "a", ServiceID: "another"}})
	f.fails(err, osb.Refused, `of service "another"`)
}
