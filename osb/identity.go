package osb

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
)

const (
	headerOriginatingIdentity         = "X-Broker-API-Originating-Identity"
	sinceOriginatingIdentity  version = 13
)

// Identity names the user who, according to the platform, caused a call.
type Identity struct {
	// Platform is one word, such as kubernetes or cloudfoundry.
	Platform string
	// Value is a JSON object. For kubernetes it holds username, uid, groups and extra.
	Value json.RawMessage
}

type identityKey struct{}

// WithIdentity returns a context whose calls are made for a user. A [Client] tells the broker so,
// from API 2.13 on.
func WithIdentity(ctx context.Context, id Identity) context.Context {
	return context.WithValue(ctx, identityKey{}, id)
}

// IdentityFrom returns the user who caused a call to a [Provider], if the platform named one.
func IdentityFrom(ctx context.Context) (Identity, bool) {
	id, ok := ctx.Value(identityKey{}).(Identity)
	return id, ok
}

func (id Identity) valid() bool {
	var object map[string]json.RawMessage
	return id.Platform != "" && !strings.ContainsFunc(id.Platform, func(r rune) bool { return r <= ' ' || r > '~' }) &&
		json.Unmarshal(id.Value, &object) == nil && object != nil
}

func setIdentity(req *http.Request, v version) error {
	id, ok := IdentityFrom(req.Context())
	if !ok || v < sinceOriginatingIdentity {
		return nil
	}
	if !id.valid() {
		return Errorf(Refused, "the originating identity must have a platform of one word, and a JSON object as its value")
	}
	req.Header.Set(headerOriginatingIdentity, id.Platform+" "+base64.StdEncoding.EncodeToString(id.Value))
	return nil
}

// readIdentity takes Base64 in either alphabet, padded or not, since the standard does not say which.
func (x *exchange) readIdentity() error {
	header := x.r.Header.Get(headerOriginatingIdentity)
	if header == "" {
		return nil
	}
	platform, encoded, _ := strings.Cut(header, " ")
	value, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(strings.Trim(encoded, " =")))
	id := Identity{Platform: platform, Value: value}
	if err != nil || !id.valid() {
		return Errorf(Refused, "the %s header must hold a platform, a space, and a JSON object in Base64", headerOriginatingIdentity)
	}
	x.r = x.r.WithContext(WithIdentity(x.r.Context(), id))
	return nil
}
