package postgres

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/chandler-catalog/chandler/osb"
)

// credentials uses the key names of servicebinding.io, which client libraries look for.
type credentials struct {
	Type         string `json:"type"`
	Host         string `json:"host"`
	Port         uint16 `json:"port"`
	Database     string `json:"database"`
	Username     string `json:"username"`
	Password     string `json:"password"`
	URI          string `json:"uri"`
	SSLMode      string `json:"sslmode,omitempty"`
	Certificates string `json:"certificates,omitempty"`
	// SSLRootCert names the key that holds the CA certificates. Spring Cloud Bindings appends it to the path at which
	// the Secret is mounted.
	SSLRootCert string `json:"sslrootcert,omitempty"`
	// Hosts and FailoverURI list every host that may become the primary. URI does not, since many clients cannot
	// parse such a list.
	Hosts       string `json:"hosts,omitempty"`
	FailoverURI string `json:"failover-uri,omitempty"`
}

// credentialsFor describes a login. primary is the host of the DSN that the broker is connected to.
func (a address) credentialsFor(in instance, b binding, primary endpoint) (described osb.Binding, err error) {
	primary = a.translate(primary)
	uri := url.URL{Scheme: "postgresql", User: url.UserPassword(b.role, b.password), Host: primary.String(), Path: in.database}
	query := url.Values{}
	if a.SSLMode != "" {
		query.Set("sslmode", a.SSLMode)
	}
	uri.RawQuery = query.Encode()
	c := credentials{
		Type: "postgresql", Host: primary.host, Port: primary.port, Database: in.database, Username: b.role, Password: b.password,
		URI: uri.String(), SSLMode: a.SSLMode, Certificates: a.Certificates,
	}
	if a.verifies() && a.Certificates != "" {
		c.SSLRootCert = "certificates"
	}

	// The primary comes first. A standby may not have a new login yet, and libpq tries no other host after a refusal.
	hosts := []string{primary.String()}
	described.Endpoints = []osb.Endpoint{primary.described()}
	for _, standby := range a.candidates {
		if standby != primary {
			hosts, described.Endpoints = append(hosts, standby.String()), append(described.Endpoints, standby.described())
		}
	}
	if len(hosts) > 1 {
		// The more usual value, read-write, would find no host for a read-only login.
		query.Set("target_session_attrs", "primary")
		c.Hosts = strings.Join(hosts, ",")
		uri.Host, uri.RawQuery = c.Hosts, query.Encode()
		c.FailoverURI = uri.String()
	}

	if b.expires != nil {
		described.Metadata = osb.BindingMetadata{ExpiresAt: *b.expires, RenewBefore: b.expires.Add(-b.expires.Sub(b.created) / 3)}
	}
	described.Credentials, err = json.Marshal(c) //nolint:gosec // Handing over the password is the point.
	return described, err
}

func (e endpoint) described() osb.Endpoint {
	return osb.Endpoint{Host: e.host, Ports: []string{strconv.Itoa(int(e.port))}, Protocol: "tcp"}
}
