package nats

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/chandler-catalog/chandler/osb"
)

type binding struct {
	parameters  bindingParameters
	predecessor string
	user        *server.User
}

// credentials uses the key names of servicebinding.io, which client libraries look for.
type credentials struct {
	Host     string `json:"host"`
	Port     int    `json:"port"`
	URI      string `json:"uri"`
	Username string `json:"username"`
	Password string `json:"password"`
}

// Bind creates a user of the instance's account.
func (p *Provider) Bind(_ context.Context, req osb.BindRequest) (osb.BindResult, error) {
	var parameters bindingParameters
	if err := decode(req.Parameters, bindingSchema, &parameters); err != nil {
		return osb.BindResult{}, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	in := p.instances[req.InstanceID]
	if in == nil {
		return osb.BindResult{}, osb.Errorf(osb.NotFound, "no such instance")
	}
	// A repeat gets the same password: the first reply may have reached an application.
	if b := in.bindings[req.BindingID]; b != nil {
		if b.predecessor != req.PredecessorID || (b.predecessor == "" && b.parameters != parameters) {
			return osb.BindResult{}, osb.Errorf(osb.Conflict, "the binding exists with other parameters")
		}
		described, err := p.describe(b)
		return osb.BindResult{Result: osb.Result{Outcome: osb.Existed}, Binding: described}, err
	}
	// A rotation copies its predecessor, which works until the platform unbinds it.
	if req.PredecessorID != "" {
		old := in.bindings[req.PredecessorID]
		if old == nil {
			return osb.BindResult{}, osb.Errorf(osb.Refused, "the predecessor is not a binding of this instance")
		}
		parameters = old.parameters
	}

	user := &server.User{Username: strings.ToLower(rand.Text()), Password: rand.Text(), Account: in.account}
	if parameters.SubscribeOnly {
		user.Permissions = &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{">"}}}
	}
	b := &binding{parameters: parameters, predecessor: req.PredecessorID, user: user}
	in.bindings[req.BindingID], p.users[user.Username] = b, b
	described, err := p.describe(b)
	return osb.BindResult{Binding: described}, err
}

// Unbind deletes a user and closes its connections.
func (p *Provider) Unbind(_ context.Context, req osb.DeleteRequest) (osb.Result, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.binding(req.Ref)
	if b == nil {
		return osb.Result{}, osb.Errorf(osb.Gone, "no such binding")
	}
	if err := p.revoke(b); err != nil {
		return osb.Result{}, err
	}
	delete(p.instances[req.InstanceID].bindings, req.BindingID)
	return osb.Result{}, nil
}

// FetchBinding returns a user's credentials again.
func (p *Provider) FetchBinding(_ context.Context, ref osb.Ref) (osb.Binding, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.binding(ref)
	if b == nil {
		return osb.Binding{}, osb.Errorf(osb.NotFound, "no such binding")
	}
	return p.describe(b)
}

func (p *Provider) binding(ref osb.Ref) *binding {
	if in := p.instances[ref.InstanceID]; in != nil {
		return in.bindings[ref.BindingID]
	}
	return nil
}

func (p *Provider) describe(b *binding) (osb.Binding, error) {
	uri := url.URL{Scheme: "nats", User: url.UserPassword(b.user.Username, b.user.Password), Host: p.address.String()}
	host, port := p.address.Addr().String(), int(p.address.Port())
	encoded, err := json.Marshal(credentials{ //nolint:gosec // Handing over the password is the point.
		Host: host, Port: port, URI: uri.String(), Username: b.user.Username, Password: b.user.Password,
	})
	return osb.Binding{
		Credentials: encoded,
		Endpoints:   []osb.Endpoint{{Host: host, Ports: []string{strconv.Itoa(port)}, Protocol: "tcp"}},
	}, err
}
