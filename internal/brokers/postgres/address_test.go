package postgres

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// credentialsOn returns what a binding gets while the DSN's last host is the primary, and what the broker logs at its start.
func credentialsOn(t *testing.T, dsn, config string) (c credentials, log string, err error) {
	t.Helper()
	t.Setenv("HOME", t.TempDir()) // A root certificate there would change what sslmode means.
	admin, err := pgconn.ParseConfig(dsn)
	if err != nil {
		t.Fatal(err)
	}
	var logged strings.Builder
	a, hosts := mustParse(t, config).server, hostsOf(admin)
	if err := a.complete(admin, slog.New(slog.NewTextHandler(&logged, nil))); err != nil {
		return c, "", err
	}
	described, err := a.credentialsFor(instance{database: "d"}, binding{role: "u", password: "p"}, hosts[len(hosts)-1])
	if err == nil {
		err = json.Unmarshal(described.Credentials, &c)
	}
	return c, logged.String(), err
}

func TestApplicationsAreSentWhereTheAdminGoes(t *testing.T) {
	for _, c := range []struct{ dsn, config, uri, failoverURI, warning string }{
		{dsn: "host=db port=6432 sslmode=require", uri: "db:6432/d?sslmode=require"},
		{dsn: "host=db port=5432 sslmode=prefer", uri: "db:5432/d"},
		{dsn: "host=::1 port=5432 sslmode=disable", uri: "[::1]:5432/d?sslmode=disable"},
		{dsn: "host=/run/postgresql port=5432", config: "server: {host: db}", uri: "db:5432/d"},

		{dsn: "host=db port=5432 sslmode=verify-full", uri: "db:5432/d?sslmode=require", warning: "dsnSSLMode=verify-full"},
		{dsn: "host=db port=5432 sslmode=verify-ca", uri: "db:5432/d?sslmode=require", warning: "dsnSSLMode=verify-ca"},
		{dsn: "host=db port=5432 sslmode=verify-full", config: "server: {sslmode: require}", uri: "db:5432/d?sslmode=require"},
		{dsn: "host=db port=5432 sslmode=verify-full", config: "server: {sslmode: verify-full}", uri: "db:5432/d?sslmode=verify-full", warning: "no CA certificate"},

		{dsn: "host=a,::1 port=1,2 sslmode=prefer", uri: "[::1]:2/d", failoverURI: "[::1]:2,a:1/d?target_session_attrs=primary", warning: "failover-uri"},
		{dsn: "host=a,b port=1,2 sslmode=prefer", config: "server: {port: 3}", uri: "b:3/d", failoverURI: "b:3,a:3/d?target_session_attrs=primary", warning: "failover-uri"},
		{dsn: "host=a,b port=1,2 sslmode=prefer", config: "server: {host: primary}", uri: "primary:1/d"},
	} {
		got, log, err := credentialsOn(t, c.dsn, c.config)
		const login = "postgresql://u:p@"
		if err != nil || got.URI != login+c.uri || strings.TrimPrefix(got.FailoverURI, login) != c.failoverURI {
			t.Errorf("%s with %q: got %+v and %v", c.dsn, c.config, got, err)
		}
		if !strings.Contains(log, c.warning) || c.warning == "" && log != "" {
			t.Errorf("%s with %q: logged %q, want %q", c.dsn, c.config, log, c.warning)
		}
	}
}

func TestAnAddressThatApplicationsCannotUseIsRefused(t *testing.T) {
	for _, c := range []struct{ dsn, config, says string }{
		{"host=/run/postgresql", "", "server.host"},
		{"host=db", "server: {certificatesFile: absent.crt}", "server.certificatesFile: open absent.crt"},
		{"host=db", "server: {certificatesFile: default.yaml}", "must hold PEM certificates"},
	} {
		if _, _, err := credentialsOn(t, c.dsn, c.config); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s with %q: got %v, want %q", c.dsn, c.config, err, c.says)
		}
	}
}
