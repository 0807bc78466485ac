package v1

// Finalizer holds an object until what it stands for is gone, and holds a broker while it is in use.
const Finalizer = "chandler.dev/finalizer"

// RecordAnnotation holds all that is needed to find and delete an instance or a binding at its
// broker. Backups must keep it. Its content is private to Chandler.
const RecordAnnotation = "chandler.dev/record"

// RequesterAnnotation names the user who last changed the spec or asked for a rotation. An admission
// policy writes it, and one from elsewhere is ignored. Its content is private to Chandler.
const RequesterAnnotation = "chandler.dev/requester"

// Requests are annotations that a person sets to make the controller act.
const (
	// RetryAnnotation ends any wait when its value changes. On a broker, it refreshes the catalog.
	RetryAnnotation = "chandler.dev/retry"
	// RotateAnnotation replaces a binding's credentials when its value changes.
	RotateAnnotation = "chandler.dev/rotate"
	// AbandonAnnotation, set to the object's uid, lets a deleted object go with no call to the broker.
	AbandonAnnotation = "chandler.dev/abandon"
	// ClaimAnnotation, set to the object's uid, takes over an object restored from another cluster.
	ClaimAnnotation = "chandler.dev/claim"
)

// The condition types. They follow kstatus, so Flux, Helm and `kubectl wait` understand them.
// In a status, the most telling condition comes first.
const (
	// ConditionReady says whether the object is usable now. Its observedGeneration is the last
	// generation that is fully in effect.
	ConditionReady = "Ready"
	// ConditionReconciling is present while work goes on.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present when a person must act or the broker refuses. It says what to do.
	ConditionStalled = "Stalled"
	// ConditionDrifted is present when the broker describes an instance differently from its spec.
	ConditionDrifted = "Drifted"
)
