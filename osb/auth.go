package osb

import (
	"errors"
	"net/http"
	"strings"
	"unicode"

	"github.com/chandler-catalog/chandler/internal/text"
)

// An Authenticator sets a request's credentials. It must be safe for concurrent use.
//
// When it fails nothing is sent, and the call fails as [Unreachable], or as [Unauthorized] if the
// error is of that kind. The headers that it sets are redacted from whatever the broker says.
type Authenticator interface {
	Authenticate(req *http.Request) error
}

// BasicAuth returns HTTP basic authentication. Line breaks that end a value are ignored.
func BasicAuth(user, password string) Authenticator {
	return basicAuth{text.TrimCredential(user), text.TrimCredential(password)}
}

// BearerToken returns authentication by a fixed token. White space around it is ignored.
func BearerToken(token string) Authenticator {
	return bearerToken(strings.TrimSpace(token))
}

type basicAuth struct{ user, password string }

func (a basicAuth) Authenticate(req *http.Request) error {
	req.SetBasicAuth(a.user, a.password)
	return nil
}

type bearerToken string

func (t bearerToken) Authenticate(req *http.Request) error {
	token := text.TrimCredential(string(t))
	if token == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return Errorf(Unauthorized, "the bearer token is empty, or has a line break or control character inside it")
	}
	req.Header.Set("Authorization", "Bearer "+token)
	return nil
}

// authenticate adds the credentials to a request that has no headers yet, and returns their secrets.
func authenticate(auth Authenticator, req *http.Request) ([]string, error) {
	if auth == nil {
		return nil, nil
	}
	err := auth.Authenticate(req)
	var secrets []string
	if _, password, ok := req.BasicAuth(); ok {
		secrets = append(secrets, password)
	}
	for name, values := range req.Header {
		for _, value := range values {
			if err == nil && strings.ContainsFunc(value, unicode.IsControl) {
				err = errors.New("the " + name + " header has a line break or control character in it")
			}
			if _, credentials, ok := strings.Cut(value, " "); ok {
				value = credentials
			}
			secrets = append(secrets, value)
		}
	}
	return secrets, err
}
