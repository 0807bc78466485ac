package postgres

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/osb"
)

// keys returns a login's credentials as a Secret holds them.
func (r *rig) keys(l login) map[string]string {
	r.t.Helper()
	var raw map[string]json.RawMessage
	r.ok(json.Unmarshal(l.Credentials, &raw))
	keys := map[string]string{}
	for key, value := range raw {
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		keys[key] = text
	}
	return keys
}

func TestTenantsAreSentToThePrimaryOfSeveralHosts(t *testing.T) {
	r := newServer(t)
	primary, standby := r.Server, r.NewStandby(t)
	// A standby that lags has none of the databases and logins that the broker makes.
	onStandby := r.connect(standby.SuperURI("postgres")).must("SELECT pg_wal_replay_pause()")
	r.dsn = standby.URI(r.admin, adminPassword, "postgres")
	if _, err := r.open(plans); !strings.Contains(fmt.Sprint(err), "is a standby") {
		t.Errorf("a standby alone gave %v", err)
	}
	r.dsn = strings.Replace(r.dsn, standby.Address, standby.Address+","+primary.Address, 1)
	r.provider = r.start(plans)
	r.provision("db")
	writer, reader := r.keys(r.bind("db", "writer", "")), r.keys(r.bind("db", "reader", readOnly))
	if got := writer["host"] + ":" + writer["port"]; got != primary.Address || writer["hosts"] != primary.Address+","+standby.Address {
		t.Errorf("the credentials name %s, and the hosts %s", got, writer["hosts"])
	}
	r.connect(writer["uri"]).must("CREATE TABLE t AS SELECT 1 n")
	r.psql(nil, writer["failover-uri"], "INSERT INTO t VALUES (2)").want("")

	written := r.super("postgres").value("SELECT pg_current_wal_lsn()")
	onStandby.must("SELECT pg_wal_replay_resume()")
	r.eventually("the standby to catch up", func() bool { return onStandby.value("SELECT pg_last_wal_replay_lsn() >= '"+written+"'") == "true" })
	primary.Stop(t)
	r.eventually("a reply that names the standby", func() bool {
		_, err := r.tryBind("db", "early", "", "")
		r.wantKind(err, osb.Failed, "is down")
		return strings.Contains(err.Error(), "only a standby answers")
	})

	standby.Promote(t)
	r.Server = standby
	r.psql(nil, writer["failover-uri"], "INSERT INTO t VALUES (4)").want("")
	r.psql(nil, reader["failover-uri"], "SELECT sum(n) FROM t").want("7")
	rotated, err := r.tryBind("db", "rotated", "", "writer")
	r.ok(err)
	r.connect(rotated.URI).must("DROP TABLE t")
	r.ok(r.remove("db", ""))
	r.wantNothingLeft()
}
