package check

const standard = "https://github.com/openservicebrokerapi/servicebroker/blob/v2.17/spec.md"

// A rule is one thing that a broker must or should do. Scripts match on its id, which never changes.
type rule struct {
	id       string
	severity Severity
	// section is the standard's heading, as an anchor.
	section   string
	text, fix string
}

// asWarning returns the rule with the severity Warning, for a violation that does little harm.
func (r rule) asWarning() rule {
	r.severity = Warning
	return r
}

func (r rule) asWarningIf(harmless bool) rule {
	if harmless {
		return r.asWarning()
	}
	return r
}

const (
	onAuth        = "platform-to-service-broker-authentication"
	onCatalog     = "catalog-management"
	onProvision   = "provisioning"
	onBind        = "binding"
	onUpdate      = "updating-a-service-instance"
	onDeprovision = "deprovisioning"
	onPoll        = "polling-last-operation-for-service-instances"
	onAsync       = "asynchronous-operations"
)

// The rules that are tested with GET requests alone.
var (
	usesTLS = rule{"tls", Warning, onAuth,
		"A broker that is not on loopback is served over TLS",
		"Serve it over HTTPS: the login and every binding's credentials cross this connection"}
	authRequired = rule{"auth-required", Error, onAuth,
		"A request with no login or a wrong one is refused",
		"Check the Authorization header on every route, the catalog included"}
	authStatus = rule{"auth-status", Error, onAuth,
		"A failed login is answered with 401",
		"Answer 401, so that a platform can tell its operator that the login is at fault"}
	versionNewer = rule{"version-newer", Warning, "api-version-header",
		"A newer minor version is accepted, since minor versions only add",
		"Accept every 2.x from the oldest that you need; few platforms step down as Chandler does"}
	versionMissing = rule{"version-missing", Warning, "api-version-header",
		"A request with no version header is served, or refused with 400 or 412",
		"Answer 400, and name the header X-Broker-API-Version in the description"}
	requestIdentity = rule{"request-identity", Warning, "request-identity",
		"A reply echoes X-Broker-API-Request-Identity",
		"Copy the header from the request, so that both sides' logs can be matched"}
	contentType = rule{"content-type", Warning, "content-type",
		"JSON is labelled application/json",
		"Set Content-Type: application/json on every reply, errors included"}
	errorBody = rule{"error-body", Warning, "service-broker-errors",
		"The body of an error is a JSON object",
		`Send {"description": "..."}, which is what the platform shows its user`}
	catalogReply = rule{"catalog-reply", Error, onCatalog,
		"GET /v2/catalog is answered with 200 and a list of services",
		`Answer 200 with {"services": [...]}`}
	catalogFields = rule{"catalog-fields", Error, onCatalog,
		"Services and plans have the required fields, and each field has its type",
		"Correct the field; some platforms refuse the whole catalog over one entry"}
	catalogUnique = rule{"catalog-unique", Error, onCatalog,
		"Ids are unique, as are the names of services, and of plans within a service",
		"Give each service and each plan a UUID and a name of its own"}
	catalogStable = rule{"catalog-stable", Error, onCatalog,
		"An id never changes",
		"Write ids into the code or its configuration; to a platform, a new id is a new service or plan"}
	catalogNames = rule{"catalog-names", Warning, onCatalog,
		"Names use only letters, digits, periods and hyphens",
		"Use a name that is easy to type, and put the other in metadata.displayName"}
	catalogSchemas = rule{"catalog-schemas", Error, "input-parameters-schema-object",
		"A schema is valid, declares $schema, refers to no other document and has at most 64 kB",
		`Correct the schema, and start it with a line such as "$schema": "http://json-schema.org/draft-04/schema#"`}
	catalogDraft = rule{"catalog-draft", Warning, "input-parameters-schema-object",
		"A schema is written in draft 4, the only one that every platform must support",
		`Write it in draft 4, with "$schema": "http://json-schema.org/draft-04/schema#"; Cloud Foundry refuses the whole catalog over one such schema`}
	pollUnknown = rule{"poll-unknown", Error, onPoll,
		"A poll of an instance that does not exist is answered with 404, or 410",
		`Answer 404; "failed" invites a platform to delete, and any other error keeps it polling`}
	fetchUnknown = rule{"fetch-unknown", Error, "fetching-a-service-instance",
		"A fetch of what does not exist is answered with 404",
		"Answer 404 for an unknown id, and once a deletion has finished"}
)

// The rules of the lifecycle.
var (
	createStatus = rule{"create-status", Error, onProvision,
		"A provision or bind with a new id is answered with 201 or 202, and a JSON object",
		"Answer 201 when it is made, or 202 while the work goes on; 200 says that it was there before"}
	createRepeat = rule{"create-repeat", Error, onProvision,
		"An identical repeat of a finished provision or bind is answered with 200",
		"Store each request, and compare a repeat with it; after a 5xx a platform deletes what the first one made"}
	createConflict = rule{"create-conflict", Error, onProvision,
		"A provision for an id that is in use with another plan is answered with 409",
		"Compare the request with the stored one, and change nothing if they differ"}
	createInvalid = rule{"create-invalid", Error, onProvision,
		"A provision of a plan that is not in the catalog is refused with 400",
		"Check service_id and plan_id before anything is made"}
	maintenanceConflict = rule{"maintenance-conflict", Error, onProvision,
		"A provision with another maintenance version than the catalog's is refused with 422 MaintenanceInfoConflict",
		"Compare maintenance_info.version with the plan's before anything is made"}
	asyncRequired = rule{"async-required", Error, onAsync,
		"Without accepts_incomplete=true, work is finished at once or refused with 422 AsyncRequired",
		`Start nothing, and answer 422 with {"error": "AsyncRequired"}`}
	asyncRepeat = rule{"async-repeat", Error, onProvision,
		"A request that is repeated while its work goes on is answered with 202 and the same operation",
		"Store the operation with the request, and send it again until the work is finished"}
	pollReply = rule{"poll-reply", Error, onPoll,
		`A poll is answered with 200 and the state "in progress", "succeeded" or "failed", or with 410 after a deletion`,
		"Record the operation before the 202 is sent, and keep it after it has ended"}
	pollEnds = rule{"poll-ends", Error, "polling-interval-and-duration",
		"An operation succeeds in the time allowed",
		"See the broker's log. If the work is only slow, raise --wait and the plan's maximum_polling_duration"}
	pollIdle = rule{"poll-idle", Warning, onPoll,
		"A poll of an instance that was made at once reports no failure",
		`Answer "succeeded": a platform that has lost your reply polls to learn what happened`}
	replyFields = rule{"reply-fields", Warning, onProvision,
		"The optional fields of a reply have the standard's form",
		"Correct the field, or leave it out"}
	fetchReply = rule{"fetch-reply", Error, "fetching-a-service-instance",
		"What the catalog calls retrievable can be fetched as soon as it exists, and names its present plan",
		"Serve the GET, or take instances_retrievable or bindings_retrievable out of the catalog"}
	updateStatus = rule{"update-status", Error, onUpdate,
		"An update is answered with 200 or 202 and a JSON object, or refused with 422",
		"Answer 422 with a description for a change that you do not support"}
	bindAccepted = rule{"bind-accepted", Error, onBind,
		"A 202 to a bind holds no credentials",
		"Send only the operation; a platform may take even empty credentials for the real ones"}
	bindCredentials = rule{"bind-credentials", Error, "fetching-a-service-binding",
		"A binding's credentials are in the bind's reply or, after a 202, in the fetch",
		"Send them with the 201; if binding is asynchronous, set bindings_retrievable and send them with the GET"}
	bindStable = rule{"bind-stable", Error, onBind,
		"A repeated bind gives the same credentials, or none",
		"Store the credentials with the binding; a platform keeps only one of the replies, and cannot tell which works"}
	bindRequires = rule{"bind-requires", Error, onBind,
		"A log drain, route service or volume mount is declared in the service's requires",
		"Add it to requires in the catalog, or a platform may discard the binding"}
	bindInvalid = rule{"bind-invalid", Warning, onBind,
		"A bind with an unknown service or plan is refused",
		"Answer 400 unless service_id and plan_id are in the catalog or are the instance's own; a plan may leave the catalog before its instances do"}
	bindEndpoints = rule{"bind-endpoints", Warning, "api-version-header",
		"A caller that asks for a version before 2.15 is sent no endpoints",
		"Leave endpoints out for such a caller; Service Catalog asks for 2.14, cannot read them, and fails the binding"}
	bindRotation = rule{"bind-rotation", Error, "binding-rotation",
		"A binding of a rotatable plan gets a successor with credentials of its own, and stays valid",
		"Make a new binding like the one in predecessor_binding_id, or take binding_rotatable out of the catalog"}
	deleteStatus = rule{"delete-status", Error, onDeprovision,
		"An unbind or deprovision is answered with 200 or 202, and a JSON object",
		"Answer 200 with {} when it is gone, or 202 while the work goes on"}
	deleteRepeat = rule{"delete-repeat", Error, onDeprovision,
		"A deletion of what does not exist is answered with 410",
		"Answer 410 with {}; after an error, a platform that lost your first reply asks for ever"}
)
