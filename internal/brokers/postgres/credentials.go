package postgres

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strconv"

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
}

func (a address) credentialsFor(in instance, b binding) (osb.Binding, error) {
	port := strconv.Itoa(int(a.Port))
	uri := url.URL{Scheme: "postgresql", User: url.UserPassword(b.role, b.password), Host: net.JoinHostPort(a.Host, port), Path: in.database}
	if a.SSLMode != "" {
		uri.RawQuery = "sslmode=" + a.SSLMode
	}
	encoded, err := json.Marshal(credentials{ //nolint:gosec // Handing over the password is the point.
		Type: "postgresql", Host: a.Host, Port: a.Port, Database: in.database, Username: b.role, Password: b.password,
		URI: uri.String(), SSLMode: a.SSLMode, Certificates: a.Certificates,
	})
	described := osb.Binding{Credentials: encoded, Endpoints: []osb.Endpoint{{Host: a.Host, Ports: []string{port}, Protocol: "tcp"}}}
	if b.expires != nil {
		described.Metadata = osb.BindingMetadata{ExpiresAt: *b.expires, RenewBefore: b.expires.Add(-b.expires.Sub(b.created) / 3)}
	}
	return described, err
}

// scramVerifier returns what PostgreSQL stores for an ASCII password (RFC 5803), so that no statement holds the password.
func scramVerifier(password string) (string, error) {
	const iterations = 4096
	salt := make([]byte, 16)
	rand.Read(salt)
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	key := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored, encode := sha256.Sum256(key("Client Key")), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(stored[:]), encode(key("Server Key"))), err
}
