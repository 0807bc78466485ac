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

// oauth2Auth logs in with OAuth2 client credentials. It caches the token itself, because the library's cache can neither be
// cleared nor use each request's deadline.
type oauth2Auth struct {
	config *clientcredentials.Config
	client *http.Client
	// fetching is a lock that lets one caller fetch a token. Each of the others waits until its own context ends.
	fetching chan struct{}
	current  atomic.Pointer[oauth2.Token]
}

// newOAuth2Auth modifies the transport, which must not be shared.
func newOAuth2Auth(config *clientcredentials.Config, transport *http.Transport) *oauth2Auth {
	transport.DisableKeepAlives = true // Token requests are rare, and this leaves no connection to close.
	return &oauth2Auth{config: config, fetching: make(chan struct{}, 1), client: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Authenticate implements [osb.Authenticator].
func (a *oauth2Auth) Authenticate(req *http.Request) error {
	token, err := a.get(req.Context())
	if err != nil {
		return err
	}
	return osb.BearerToken(token.AccessToken).Authenticate(req)
}

func (a *oauth2Auth) get(ctx context.Context) (*oauth2.Token, error) {
	select {
	case a.fetching <- struct{}{}:
		defer func() { <-a.fetching }()
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the token server: %w", ctx.Err())
	}
	if token := a.current.Load(); token.Valid() {
		return token, nil
	}
	token, err := a.config.Token(context.WithValue(ctx, oauth2.HTTPClient, a.client))
	if err != nil {
		return nil, tokenError(err)
	}
	a.current.Store(token)
	return token, nil
}

// retryUnauthorized runs a call, and repeats it with a new token if the broker refused the cached one. A 401 means that the
// broker did nothing, so any call may be repeated. On a nil receiver it only runs the call.
func (a *oauth2Auth) retryUnauthorized(call func() error) error {
	if a == nil {
		return call()
	}
	cached := a.current.Load()
	err := call()
	if e, ok := errors.AsType[*osb.Error](err); !ok || e.Status != http.StatusUnauthorized || cached == nil {
		return err
	}
	a.current.CompareAndSwap(cached, nil)
	return call()
}

// errorCodes are those of RFC 6749, section 5.2.
var errorCodes = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

// tokenError leaves out the text of the token server's reply, which may hold the client secret or a token.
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
