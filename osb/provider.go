package osb

import "context"

// A Provider is a service broker. It must be safe for concurrent use, and every call must be
// safe to repeat, because a platform that loses a reply asks again.
//
// A Provider may also implement [Updater], [InstanceFetcher] and [BindingFetcher].
type Provider interface {
	Cataloger
	Lifecycler
}

// A Cataloger lists the services that can be ordered.
type Cataloger interface {
	Catalog(ctx context.Context, req CatalogRequest) (Catalog, error)
}

// A Lifecycler creates and deletes instances and bindings.
type Lifecycler interface {
	Provisioner
	Deprovisioner
	Binder
	Unbinder
	Poller
}

// A Provisioner creates instances. It answers an identical repeat with [Existed], or with
// [Accepted] while the work goes on, and a different request for the same id with [Conflict].
type Provisioner interface {
	Provision(ctx context.Context, req ProvisionRequest) (InstanceResult, error)
}

// A Deprovisioner deletes instances. It answers [Gone] for one that does not exist.
type Deprovisioner interface {
	Deprovision(ctx context.Context, req DeleteRequest) (Result, error)
}

// A Binder creates credentials for an instance. Repeats are answered as by a [Provisioner].
type Binder interface {
	Bind(ctx context.Context, req BindRequest) (BindResult, error)
}

// An Unbinder revokes credentials. It answers [Gone] for a binding that does not exist.
type Unbinder interface {
	Unbind(ctx context.Context, req DeleteRequest) (Result, error)
}

// A Poller reports on work that was [Accepted]. It is asked about a binding when the request has
// a BindingID, and otherwise about an instance. It answers [Gone] once a deletion has finished.
type Poller interface {
	LastOperation(ctx context.Context, req PollRequest) (Progress, error)
}

// An Updater changes an instance's plan, parameters, context or maintenance version.
type Updater interface {
	Update(ctx context.Context, req UpdateRequest) (InstanceResult, error)
}

// An InstanceFetcher describes an instance. It answers [NotFound] for one that does not exist
// or is still being created. Its services should set InstancesRetrievable.
type InstanceFetcher interface {
	FetchInstance(ctx context.Context, ref Ref) (Instance, error)
}

// A BindingFetcher returns a binding's credentials again. It answers [NotFound] for one that
// does not exist or is still being created. Its services should set BindingsRetrievable.
type BindingFetcher interface {
	FetchBinding(ctx context.Context, ref Ref) (Binding, error)
}
