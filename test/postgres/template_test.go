package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/osb"
)

// templateOwnedBy returns a configuration with a template in which only a given role may create objects in public.
func (r *rig) templateOwnedBy(owner string) string {
	r.t.Helper()
	template := "template_of_" + r.admin
	super := r.super("postgres").must("CREATE DATABASE " + template + " TEMPLATE template0 IS_TEMPLATE true")
	defer super.close()
	r.super(template).must("ALTER SCHEMA public OWNER TO "+owner, "REVOKE CREATE ON SCHEMA public FROM PUBLIC").close()
	super.must("ALTER DATABASE " + template + " ALLOW_CONNECTIONS false")
	return plans + "template: " + template
}

// statementIn returns the statement that a refusal ends in.
func (r *rig) statementIn(err error) string {
	r.t.Helper()
	r.wantKind(err, osb.Refused, "schema public belongs to", "run: ")
	refusal, _ := errors.AsType[*osb.Error](err)
	_, statement, _ := strings.Cut(refusal.Description, "run: ")
	return statement
}

// On Azure, public belongs to azure_pg_admin in every new database.
func TestAnUnwritableDatabaseIsRefusedWithTheGrantThatCuresIt(t *testing.T) {
	r := newAdmin(t)
	owner := "hoster_of_" + r.admin
	super := r.super("postgres").must("CREATE ROLE " + owner)
	r.provider = r.start(r.templateOwnedBy(owner))
	_, err := r.tryProvision("db", "small", "")
	grant := r.statementIn(err)
	r.wantNothingLeft()

	super.must(grant)
	r.provision("db")
	r.connect(r.bind("db", "writer", "").URI).must("CREATE TABLE t AS SELECT 1 n")
	r.connect(r.bind("db", "reader", readOnly).URI).want("SELECT n FROM t", "1").
		must("SET default_transaction_read_only = off").denied("CREATE TABLE u ()")
}

func TestTheBrokerNeverAsksToJoinASuperuser(t *testing.T) {
	r := newAdmin(t)
	r.provider = r.start(r.templateOwnedBy("super"))
	_, err := r.tryProvision("db", "tiny", "")
	statement, template := r.statementIn(err), "template_of_"+r.admin
	if strings.Contains(statement, "GRANT") {
		t.Errorf("the advice is %q", statement)
	}
	r.super("postgres").must("ALTER DATABASE " + template + " ALLOW_CONNECTIONS true")
	r.super(template).must(statement).close()
	r.provision("db")
	r.connect(r.bind("db", "b", "").URI).must("CREATE TABLE t ()")
}

func TestABindRepairsADatabaseThatWasMadeUnwritable(t *testing.T) {
	r := newRig(t)
	owner := "hoster_of_" + r.admin
	// This is how an earlier release left such a database.
	super := r.super(r.provision("db")).must("CREATE ROLE "+owner, "ALTER SCHEMA public OWNER TO "+owner, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	first := r.connect(r.bind("db", "first", "").URI).denied("CREATE TABLE t ()")
	if len(r.log.Lines("cannot write", "GRANT", owner)) != 1 {
		t.Error("no warning that names the grant")
	}
	super.must("GRANT " + owner + " TO " + r.admin)
	r.bind("db", "second", "")
	first.must("CREATE TABLE t ()")
}
