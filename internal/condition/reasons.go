package condition

// A Reason is the one-word cause in a condition or an event. Scripts match on reasons, so none is
// ever renamed, and docs/troubleshooting.md explains each.
type Reason string

// Why an instance or a binding is ready.
const (
	Provisioned Reason = "Provisioned"
	Bound       Reason = "Bound"
	Unverified  Reason = "Unverified"
)

// Work in progress.
const (
	Provisioning   Reason = "Provisioning"
	Updating       Reason = "Updating"
	Deprovisioning Reason = "Deprovisioning"
	Binding        Reason = "Binding"
	Unbinding      Reason = "Unbinding"
	Rotating       Reason = "Rotating"
	Mitigating     Reason = "Mitigating"
	Settling       Reason = "Settling"
	CleaningUp     Reason = "CleaningUp"
	Queued         Reason = "Queued"
)

// The outcome of a call to a broker.
const (
	BrokerUnreachable   Reason = "BrokerUnreachable"
	BrokerUnavailable   Reason = "BrokerUnavailable"
	CallsFailing        Reason = "CallsFailing"
	BrokerBusy          Reason = "BrokerBusy"
	BrokerError         Reason = "BrokerError"
	BrokerRefused       Reason = "BrokerRefused"
	Unauthorized        Reason = "Unauthorized"
	VersionRefused      Reason = "VersionRefused"
	MaintenanceConflict Reason = "MaintenanceConflict"
	IDConflict          Reason = "IDConflict"
	OperationFailed     Reason = "OperationFailed"
	OperationTimedOut   Reason = "OperationTimedOut"
	CreateFailed        Reason = "CreateFailed"
	CreateUnconfirmed   Reason = "CreateUnconfirmed"
	AttemptsExhausted   Reason = "AttemptsExhausted"
	UpdateFailed        Reason = "UpdateFailed"
	InstanceUnusable    Reason = "InstanceUnusable"
	InstanceMissing     Reason = "InstanceMissing"
	BindingMissing      Reason = "BindingMissing"
	ChangedOutside      Reason = "ChangedOutside"
	Expired             Reason = "Expired"
	CredentialsLost     Reason = "CredentialsLost"
)

// What the spec asks for, and what it depends on.
const (
	BrokerNotFound         Reason = "BrokerNotFound"
	BrokerNotReady         Reason = "BrokerNotReady"
	BrokerDeleting         Reason = "BrokerDeleting"
	Suspended              Reason = "Suspended"
	FetchingCatalog        Reason = "FetchingCatalog"
	WaitingForCatalog      Reason = "WaitingForCatalog"
	ClassNotFound          Reason = "ClassNotFound"
	PlanNotFound           Reason = "PlanNotFound"
	Ambiguous              Reason = "Ambiguous"
	NotOffered             Reason = "NotOffered"
	QuotaExceeded          Reason = "QuotaExceeded"
	RemovedFromCatalog     Reason = "RemovedFromCatalog"
	ParametersUnavailable  Reason = "ParametersUnavailable"
	InvalidParameters      Reason = "InvalidParameters"
	ImpossibleEdit         Reason = "ImpossibleEdit"
	MaintenanceUnavailable Reason = "MaintenanceUnavailable"
	NamespaceTerminating   Reason = "NamespaceTerminating"
	WaitingForInstance     Reason = "WaitingForInstance"
	WaitingForBindings     Reason = "WaitingForBindings"
	WaitingForRollout      Reason = "WaitingForRollout"
	NotBindable            Reason = "NotBindable"
	NotShared              Reason = "NotShared"
	SecretConflict         Reason = "SecretConflict"
	RenderFailed           Reason = "RenderFailed"
	WriteFailed            Reason = "WriteFailed"
)

// Why a part of a binding's spec.expose is not in effect.
const (
	Exposing         Reason = "Exposing"
	AddressUnusable  Reason = "AddressUnusable"
	AddressUntrusted Reason = "AddressUntrusted"
	ExposeConflict   Reason = "ExposeConflict"
	ExposeRefused    Reason = "ExposeRefused"
	TypeNotInstalled Reason = "TypeNotInstalled"
)

// Why an object may not act on its record or its service.
const (
	RecordUnreadable Reason = "RecordUnreadable"
	RecordRejected   Reason = "RecordRejected"
	Copied           Reason = "Copied"
	HeldElsewhere    Reason = "HeldElsewhere"
	ReceiptExists    Reason = "ReceiptExists"
	NotGranted       Reason = "NotGranted"
)

// What a rotation would break. Events and chandler doctor report these.
const (
	NotRestarted    Reason = "NotRestarted"
	OverlapTooShort Reason = "OverlapTooShort"
)

// Transitions that only events report.
const (
	Updated         Reason = "Updated"
	Rotated         Reason = "Rotated"
	Revoked         Reason = "Revoked"
	Deprovisioned   Reason = "Deprovisioned"
	Unbound         Reason = "Unbound"
	Retained        Reason = "Retained"
	Abandoned       Reason = "Abandoned"
	Reattached      Reason = "Reattached"
	Adopted         Reason = "Adopted"
	Relinked        Reason = "Relinked"
	LeftAtBroker    Reason = "LeftAtBroker"
	ReceiptRestored Reason = "ReceiptRestored"
)
