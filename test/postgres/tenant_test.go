package postgres

import "testing"

func TestATenantStaysInsideItsDatabaseAndItsPlan(t *testing.T) {
	r := newRig(t)
	mine, theirs := r.provision("mine"), r.provision("theirs")
	l, other := r.bind("mine", "b", ""), r.bind("theirs", "b", "")
	for _, database := range []string{theirs, r.admin} {
		r.wantRefused(r.URI(l.Username, l.Password, database), "permission denied for database")
	}
	s := r.connect(l.URI)
	for range 2 {
		alter := "ALTER DATABASE " + mine
		s.denied(alter+" IS_TEMPLATE true", alter+" CONNECTION LIMIT -1", alter+" RENAME TO renamed", alter+" SET search_path = public",
			"CREATE DATABASE more", "CREATE ROLE more", "ALTER ROLE "+l.Username+" VALID UNTIL 'infinity'", "ALTER ROLE "+other.Username+" PASSWORD 'x'",
			"SET ROLE "+mine+"_owner", "SET ROLE "+theirs+"_writer", "SET ROLE "+r.admin, "GRANT "+mine+"_writer TO "+other.Username,
		).must("GRANT CONNECT ON DATABASE "+mine+" TO PUBLIC", "SET ROLE NONE") // That grant only draws a warning.
	}
	r.wantRefused(r.URI(other.Username, other.Password, mine), "permission denied for database")
	r.connect(r.URI(l.Username, l.Password, "postgres")).denied("DROP DATABASE " + mine)
	if len(r.log.Lines("REVOKE CONNECT", "postgres", "template1")) != 1 {
		t.Error("no warning about the databases that are open to all")
	}
}

func TestWhatALoginMadeAsItselfPassesToTheNext(t *testing.T) {
	r := newRig(t)
	r.provision("db")
	first := r.bind("db", "first", "")
	old := r.connect(first.URI).must("SET ROLE NONE", "CREATE SCHEMA s", "CREATE TABLE s.t (n serial)", "CREATE TYPE s.mood AS ENUM ('ok')",
		"CREATE FUNCTION s.f() RETURNS int LANGUAGE sql AS 'SELECT 1'", "SELECT lo_from_bytea(4711, 'x')", "CREATE TEMP TABLE scratch ()",
		"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC", "ALTER ROLE CURRENT_USER PASSWORD 'changed'", "ALTER ROLE CURRENT_USER RESET ALL")
	next := r.connect(r.bind("db", "next", "").URI).must("INSERT INTO s.t DEFAULT VALUES")
	elsewhere := r.connect(r.URI(first.Username, "changed", "postgres"))
	old.must("BEGIN", "ALTER ROLE CURRENT_USER PASSWORD 'again'", "LOCK s.t")

	r.ok(r.remove("db", "first"))
	old.wantEnded()
	elsewhere.wantEnded()
	r.wantRefused(r.URI(first.Username, "changed", first.Database), badLogin)
	next.must("ALTER TABLE s.t ADD m s.mood", "ALTER TYPE s.mood ADD VALUE 'fine'", "DROP FUNCTION s.f").want("SELECT n || encode(lo_get(4711), 'escape') FROM s.t", "1x").
		want("SELECT count(*) FROM pg_roles WHERE rolname = '"+first.Username+"'", "0")
}

func TestATenantThatDropsItsSchemaCanStartAgain(t *testing.T) {
	r := newRig(t)
	database := r.provision("db")
	r.super(database).must("ALTER SCHEMA public OWNER TO " + database + "_writer").close() // On 14, a template does that.
	reader := r.connect(r.bind("db", "reader", readOnly).URI)
	writer := r.connect(r.bind("db", "first", "").URI).must("DROP SCHEMA public CASCADE", "CREATE SCHEMA public", "CREATE TABLE t AS SELECT 1 n")
	reader.want("SELECT n FROM t", "1")

	r.ok(r.update("tiny", ""))
	writer.must("DROP SCHEMA public CASCADE").denied("CREATE SCHEMA public")
	r.bind("db", "next", "")
	writer.must("CREATE TABLE t AS SELECT 2 n")
	reader.want("SELECT n FROM t", "2")
}

func TestLocksAndPreparedTransactionsHoldUpNoDeletion(t *testing.T) {
	r := newRig(t)
	database := r.provision("db")
	busy, preparing, clinging := r.bind("db", "busy", ""), r.bind("db", "preparing", ""), r.bind("db", "clinging", "")
	next := r.connect(r.bind("db", "next", "").URI).must("CREATE TABLE shared (n int)")

	// A table that is in use cannot change hands, yet the next login can act as its owner.
	r.connect(busy.URI).must("SET ROLE NONE", "CREATE TABLE own AS SELECT 1 n")
	next.must("BEGIN", "SELECT FROM own")
	r.ok(r.remove("db", "busy"))
	r.wantRefused(busy.URI, badLogin)
	next.must("COMMIT", "ALTER TABLE own ADD m int").want("SELECT n FROM own", "1")

	// Prepared work is data, so the next login gets to decide.
	r.connect(preparing.URI).must("BEGIN", "INSERT INTO shared VALUES (1)", "PREPARE TRANSACTION 'as the writer'",
		"SET ROLE NONE", "BEGIN", "INSERT INTO shared VALUES (2)", "PREPARE TRANSACTION 'as itself'",
		"BEGIN", "CREATE TABLE never ()", `PREPARE TRANSACTION 'it''s left\'`)
	r.ok(r.remove("db", "preparing"))

	r.connect(clinging.URI).must("SET ROLE NONE", "BEGIN", "ALTER ROLE CURRENT_USER PASSWORD 'mine'", "PREPARE TRANSACTION 'a password'")
	r.ok(r.remove("db", "clinging"))
	r.wantRefused(clinging.URI, badLogin)
	r.sweep()
	next.must("COMMIT PREPARED 'as the writer'", "SET ROLE "+preparing.Username, "COMMIT PREPARED 'as itself'", "RESET ROLE").want("SELECT sum(n) FROM shared", "3")

	// A neighbour holds the database's lock twice over.
	r.provision("neighbour")
	neighbour := r.bind("neighbour", "b", "")
	lock := "ALTER ROLE CURRENT_USER IN DATABASE " + database + " SET work_mem = '8MB'"
	r.connect(neighbour.URI).must("BEGIN", lock, "PREPARE TRANSACTION 'a setting'", "SET ROLE NONE", "BEGIN", lock)
	innocent := r.connect(neighbour.URI).must("BEGIN", "CREATE TABLE t ()", "PREPARE TRANSACTION 'innocent'")
	r.ok(r.remove("db", ""))
	innocent.must("COMMIT PREPARED 'innocent'")
	r.ok(r.remove("neighbour", ""))
	r.wantNothingLeft()
}

func TestANeighboursGrantsHoldUpNoDeletion(t *testing.T) {
	r := newRig(t)
	database := r.provision("db")
	r.provision("neighbour")
	granted, held := r.bind("db", "granted", ""), r.bind("db", "held", "")
	neighbour := r.connect(r.bind("neighbour", "b", "").URI).must("CREATE TABLE t AS SELECT 1 n",
		"GRANT SELECT ON t TO "+granted.Username+", "+database+"_owner, "+database+"_writer",
		"CREATE POLICY p ON t TO "+granted.Username+" USING (true)", "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO "+granted.Username)
	r.ok(r.remove("db", "granted"))
	neighbour.want("SELECT count(*) FROM pg_roles WHERE rolname = '"+granted.Username+"'", "0")

	neighbour.must("BEGIN", "CREATE TABLE u ()", "GRANT SELECT ON u TO "+held.Username)
	r.ok(r.remove("db", "held"))
	r.wantRefused(held.URI, badLogin)
	r.ok(r.remove("db", ""))
	roles := "SELECT string_agg(rolname, ' ') FROM pg_roles WHERE starts_with(rolname, '" + database + "')"
	neighbour.must("COMMIT").want(roles, held.Username)
	r.sweep()
	neighbour.want(roles, "").want("SELECT n FROM t", "1")
}

func TestALoginThatAdministersItselfIsStillEnded(t *testing.T) {
	r := newRig(t)
	database := r.provision("db")
	r.provision("friend")
	l, friend := r.bind("db", "b", ""), r.bind("friend", "b", "")
	s := r.connect(l.URI).must("SET ROLE NONE")
	statements := []string{"GRANT " + l.Username + " TO " + friend.Username, "REVOKE " + l.Username + " FROM " + r.admin}
	if r.Major > 14 {
		s.denied(statements...)
		return
	}
	s.must(statements...)
	backDoor := r.URI(friend.Username, friend.Password, database)
	guest := r.connect(backDoor).must("SET ROLE " + database + "_writer")
	r.ok(r.remove("db", "b"))
	s.wantEnded()
	guest.wantEnded()
	r.wantRefused(backDoor, "permission denied for database")
}
