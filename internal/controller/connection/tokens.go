package connection

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/chandler-catalog/chandler/osb"
)

// tokens logs in with OAuth2 client credentials. The library's own cache would not do: it can be
// neither emptied nor given each request's deadline.
type tokens struct {
	config *clientcredentials.Config
	client *http.Client
	// fetching lets one caller fetch while the others wait, each for as long as it may.
	fetching chan struct{}
	current  atomic.Pointer[oauth2.Token]
}

// newTokens takes over the transport.
func newTokens(config *clientcredentials.Config, transport *http.Transport) *tokens {
	transport.DisableKeepAlives = true // Fetches are rare, and so nothing is left to close.
	return &tokens{config: config, fetching: make(chan struct{}, 1), client: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Authenticate implements [osb.Authenticator].
func (t *tokens) Authenticate(req *http.Request) error {
	token, err := t.get(req.Context())
	if err != nil {
		return err
	}
	return osb.BearerToken(token.AccessToken).Authenticate(req)
}

func (t *tokens) get(ctx context.Context) (*oauth2.Token, error) {
	select {
	case t.fetching <- struct{}{}:
		defer func() { <-t.fetching }()
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the token server: %w", ctx.Err())
	}
	if token := t.current.Load(); token.Valid() {
		return token, nil
	}
	token, err := t.config.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	if err != nil {
		return nil, tokenError(err)
	}
	t.current.Store(token)
	return token, nil
}

// renewing runs a call, and once more with a new token if the broker refused one from the cache.
// A 401 means that nothing was done, so any call may be repeated. A nil t only runs the call.
func (t *tokens) renewing(call func() error) error {
	if t == nil {
		return call()
	}
	cached := t.current.Load()
	err := call()
	if e, ok := errors.AsType[*osb.Error](err); !ok || e.Status != http.StatusUnauthorized || cached == nil {
		return err
	}
	t.current.CompareAndSwap(cached, nil)
	return call()
}

// errorCodes are those of RFC 6749, section 5.2.
var errorCodes = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

// tokenError repeats none of the token server's own words, which may hold the secret or a token.
func tokenError(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the token server in spec.auth.oauth2.tokenURL: %w", failed.Err)
	}
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return errors.New("the token server's reply holds no token; check spec.auth.oauth2.tokenURL")
	}
	status := refusal.Response.StatusCode
	answer := fmt.Sprintf("the token server answered HTTP %d", status)
	switch {
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return errors.New(answer)
	case slices.Contains(errorCodes, refusal.ErrorCode):
		answer += " " + refusal.ErrorCode
	case status/100 == 3:
		answer += ", and redirects are not followed"
	}
	return osb.Errorf(osb.Unauthorized, "%s; check spec.auth.oauth2", answer)
}
