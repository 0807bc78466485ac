package counter

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/chandler-catalog/chandler/osb"
)

// Bind makes a token. A repeat gets the same one, since the first reply may be in use.
func (p *Provider) Bind(_ context.Context, req osb.BindRequest) (result osb.BindResult, err error) {
	if err := checkPlan(req.Ref); err != nil {
		return result, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.counters[req.InstanceID]
	if c == nil {
		return result, osb.Errorf(osb.Refused, "no such counter")
	}
	token, existed := c.tokens[req.BindingID]
	if existed {
		result.Outcome = osb.Existed
	} else {
		token = rand.Text()
		c.tokens[req.BindingID], p.byToken[token] = token, c
	}
	result.Credentials, err = json.Marshal(map[string]string{"uri": p.url + "/" + token})
	return result, err
}

// Unbind revokes a token, and leaves the counter as it is.
func (p *Provider) Unbind(_ context.Context, req osb.DeleteRequest) (osb.Result, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.counters[req.InstanceID]
	if c == nil || c.tokens[req.BindingID] == "" {
		return osb.Result{}, osb.Errorf(osb.Gone, "no such binding")
	}
	delete(p.byToken, c.tokens[req.BindingID])
	delete(c.tokens, req.BindingID)
	return osb.Result{}, nil
}
