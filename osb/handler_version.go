package osb

import "slices"

// This file takes out of each reply the fields that the caller's API version does not have. The standard tells
// platforms to ignore unknown fields, but one that guessed at a later version can fail on them: Service Catalog asks for
// 2.14, and cannot read a binding that has the endpoints of 2.15. Nothing here changes a provider's own values.

// readable returns the version whose fields the caller is sent. This package's client reads every field whatever version it
// asks for, and needs them: without a binding's expiry, Chandler would not rotate it in time.
func (x *exchange) readable() version {
	if x.r.UserAgent() == userAgent {
		return newestVersion
	}
	return x.version
}

// services returns the services as version v has them. The standard wants lists here, so none is nil.
func (v version) services(all []Service) []Service {
	all = append([]Service{}, all...)
	for i := range all {
		s := &all[i]
		if v < sinceFetch {
			s.InstancesRetrievable, s.BindingsRetrievable = false, false
		}
		if v < sinceContextUpdates {
			s.AllowContextUpdates = false
		}
		if s.Plans = slices.Clone(s.Plans); s.Plans == nil {
			s.Plans = []Plan{}
		}
		for j, p := range s.Plans {
			s.Plans[j] = v.plan(p)
		}
	}
	return all
}

func (v version) plan(p Plan) Plan {
	if v < sinceSchemas {
		p.Schemas = Schemas{}
	}
	if v < sincePlanUpdateable {
		p.PlanUpdateable = nil
	}
	if v < sincePollingDuration {
		p.MaximumPollingDuration = 0
	}
	if v < sinceMaintenance {
		p.MaintenanceInfo = nil
	}
	if v < sinceRotation {
		p.BindingRotatable = false
	}
	return p
}

func (v version) provisioned(res InstanceResult) InstanceResult {
	switch {
	case v < sinceLabels:
		res.Metadata = nil
	case v < sinceAttributes && res.Metadata != nil:
		res.Metadata = &InstanceMetadata{Labels: res.Metadata.Labels}
	}
	return res
}

func (v version) updated(res InstanceResult) InstanceResult {
	if v < sinceUpdatedDashboard {
		res.DashboardURL = ""
	}
	return v.provisioned(res)
}

func (v version) fetched(in Instance) Instance {
	if v < sinceFetchedDetails {
		in.MaintenanceVersion, in.Metadata = "", nil
	}
	return in
}

func (v version) binding(b Binding) Binding {
	if v < sinceEndpoints {
		b.Endpoints = nil
	}
	switch {
	case v < sinceExpiry:
		b.Metadata = BindingMetadata{}
	case v < sinceRotation:
		b.Metadata = BindingMetadata{ExpiresAt: b.Metadata.ExpiresAt}
	}
	return b
}

func (v version) damage(d Damage) Damage {
	if v < sinceDamage {
		return Damage{}
	}
	return d
}
