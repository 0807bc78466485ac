package nats

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/chandler-catalog/chandler/osb"
)

type instance struct {
	settings
	account  *server.Account
	bindings map[string]*binding // by binding id
}

// settings are all that a platform can choose. Two requests with equal settings are identical.
type settings struct {
	plan       plan
	parameters instanceParameters
}

func (s settings) maxStreams() int { return cmp.Or(s.parameters.MaxStreams, s.plan.streams) }

func (s settings) limits() map[string]server.JetStreamAccountLimits {
	const allTiers, unlimited = "", -1
	return map[string]server.JetStreamAccountLimits{allTiers: {
		MaxMemory: int64(s.plan.memoryMiB) * mib, MaxStore: int64(s.plan.diskMiB) * mib, MaxStreams: s.maxStreams(),
		MaxConsumers: unlimited, MaxAckPending: unlimited, MemoryMaxStreamBytes: unlimited, StoreMaxStreamBytes: unlimited,
	}}
}

// Provision creates an account.
func (p *Provider) Provision(_ context.Context, req osb.ProvisionRequest) (osb.InstanceResult, error) {
	var want settings
	var err error
	if want.plan, err = findPlan(req.Ref); err != nil {
		return osb.InstanceResult{}, err
	}
	if err := decode(req.Parameters, want.plan.schema(), &want.parameters); err != nil {
		return osb.InstanceResult{}, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	// A platform that lost the reply asks again, and must not get a second account.
	if in := p.instances[req.InstanceID]; in != nil {
		if in.settings != want {
			return osb.InstanceResult{}, osb.Errorf(osb.Conflict, "the instance exists with another plan or other parameters")
		}
		return osb.InstanceResult{Result: osb.Result{Outcome: osb.Existed}}, nil
	}
	// The name becomes a directory, so it is not made from the id, which is the caller's text.
	account, err := p.server.RegisterAccount(rand.Text())
	if err != nil {
		return osb.InstanceResult{}, fmt.Errorf("register an account: %w", err)
	}
	if err := account.EnableJetStream(want.limits(), nil); err != nil {
		return osb.InstanceResult{}, osb.Errorf(osb.Failed, "the server cannot take another %s account: %v", want.plan.name, err)
	}
	p.instances[req.InstanceID] = &instance{settings: want, account: account, bindings: map[string]*binding{}}
	return osb.InstanceResult{}, nil
}

// Update changes an account's limits in place. It refuses limits that the account has outgrown.
func (p *Provider) Update(_ context.Context, req osb.UpdateRequest) (osb.InstanceResult, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in := p.instances[req.InstanceID]
	if in == nil {
		return osb.InstanceResult{}, osb.Errorf(osb.NotFound, "no such instance")
	}
	// What the request leaves out stays as it is.
	want := in.settings
	req.PlanID = cmp.Or(req.PlanID, want.plan.id)
	var err error
	if want.plan, err = findPlan(req.Ref); err != nil {
		return osb.InstanceResult{}, err
	}
	if err := decode(req.Parameters, want.plan.schema(), &want.parameters); err != nil {
		return osb.InstanceResult{}, err
	}
	if err := want.fits(in.account.JetStreamUsage()); err != nil {
		return osb.InstanceResult{}, err
	}
	if err := in.account.UpdateJetStreamLimits(want.limits()); err != nil {
		return osb.InstanceResult{}, osb.Errorf(osb.Failed, "the server has no room for plan %s: %v", want.plan.name, err)
	}
	in.settings = want
	return osb.InstanceResult{}, nil
}

func (s settings) fits(used server.JetStreamAccountStats) error {
	switch {
	case s.maxStreams() > s.plan.streams:
		return osb.Errorf(osb.Refused, "maxStreams is %d, and plan %s allows %d; lower it", s.maxStreams(), s.plan.name, s.plan.streams)
	case used.Streams > s.maxStreams():
		return osb.Errorf(osb.Refused, "the account has %d streams, and would be allowed %d; delete some first", used.Streams, s.maxStreams())
	case used.Store > uint64(s.plan.diskMiB)*mib || used.Memory > uint64(s.plan.memoryMiB)*mib:
		return osb.Errorf(osb.Refused, "the account holds more data than plan %s allows; purge some first", s.plan.name)
	}
	return nil
}

// Deprovision closes an account and deletes its streams. The instance is forgotten last, so that
// a repeat finishes what a failure left.
func (p *Provider) Deprovision(_ context.Context, req osb.DeleteRequest) (osb.Result, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in := p.instances[req.InstanceID]
	if in == nil {
		return osb.Result{}, osb.Errorf(osb.Gone, "no such instance")
	}
	// A platform unbinds first, but it may have abandoned a binding.
	for id, b := range in.bindings {
		if err := p.revoke(b); err != nil {
			return osb.Result{}, err
		}
		delete(in.bindings, id)
	}
	// NATS cannot unregister an account. It keeps the name, with no user, stream or reservation.
	if in.account.JetStreamEnabled() {
		if err := in.account.DisableJetStream(); err != nil {
			return osb.Result{}, fmt.Errorf("stop the account's streams: %w", err)
		}
	}
	if err := os.RemoveAll(filepath.Join(p.dir, server.JetStreamStoreDir, in.account.Name)); err != nil {
		return osb.Result{}, fmt.Errorf("delete the account's streams: %w", err)
	}
	delete(p.instances, req.InstanceID)
	return osb.Result{}, nil
}

// FetchInstance returns the plan and parameters in effect.
func (p *Provider) FetchInstance(_ context.Context, ref osb.Ref) (osb.Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in := p.instances[ref.InstanceID]
	if in == nil {
		return osb.Instance{}, osb.Errorf(osb.NotFound, "no such instance")
	}
	parameters, err := json.Marshal(in.parameters)
	return osb.Instance{ServiceID: serviceID, PlanID: in.plan.id, Parameters: parameters}, err
}

// LastOperation has little to say, since every change here is finished when its call returns.
// A platform may still ask after it has lost a reply.
func (p *Provider) LastOperation(_ context.Context, req osb.PollRequest) (osb.Progress, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.instances[req.InstanceID] == nil || (req.BindingID != "" && p.binding(req.Ref) == nil) {
		return osb.Progress{}, osb.Errorf(osb.Gone, "it does not exist")
	}
	return osb.Progress{State: osb.StateSucceeded}, nil
}
