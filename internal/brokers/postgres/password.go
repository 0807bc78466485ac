package postgres

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// withPassword completes a CREATE ROLE statement with a login's password. The result never holds the password itself,
// because servers log statements. It must run in the transaction that stored the binding.
func (c Config) withPassword(createRole string, b binding) (string, error) {
	if !c.plainPasswords {
		verifier, err := scramVerifier(b.password)
		return createRole + " PASSWORD " + literal(verifier), err
	}
	// The server reads the password from the binding's row. An error is raised anew, since the context of the first
	// quotes the statement.
	block := fmt.Sprintf(`DECLARE secret text := (SELECT password FROM chandler.bindings WHERE role = %s);
		BEGIN EXECUTE %s || quote_literal(secret);
		EXCEPTION WHEN OTHERS OR query_canceled THEN RAISE USING ERRCODE = SQLSTATE, MESSAGE = replace(SQLERRM, secret, '[redacted]');
		END`, literal(b.role), literal(createRole+" PASSWORD "))
	return "SET LOCAL password_encryption = 'scram-sha-256'; DO " + literal(block), nil
}

// explainPasswordRefusal turns the server's refusal of a password into a reply, and returns any other error as it is.
// Hosted servers and extensions have no SQLSTATE in common for it, so only the message tells.
func (c Config) explainPasswordRefusal(err error, b binding) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	failure.Message = text.Redact(failure.Message, b.password)
	if !strings.Contains(strings.ToLower(failure.Message), "password") {
		return err
	}
	description := "the PostgreSQL server refused a hashed password; if it takes only plain ones, have the broker's operator set plainPasswords: true"
	if c.plainPasswords {
		description = "the PostgreSQL server refused a password of 64 random hexadecimal digits; have its administrator allow those"
	}
	return &osb.Error{Kind: osb.Refused, Status: http.StatusUnprocessableEntity, Err: err,
		Description: description + ". The server said: " + text.Clean(failure.Message, 200)}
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
