// Package lifecycle decides which Open Service Broker calls to make for one ServiceInstance or ServiceBinding,
// and what each reply means. It does no I/O and reads no clock. The reconciler calls [Run] with the object's
// record and an [Input] that describes the desired state, and Run saves and calls through an [IO].
//
// # Guarantees
//
//   - Data is never destroyed unless a user asks. An instance is deleted at the broker only when its object is
//     deleted, or when its create failed and it cannot have held data (see mayMitigate).
//   - Nothing leaks. An id is saved before it is sent, and is kept until the broker confirms its deletion. If
//     Chandler or a user gives up on deleting it, a receipt or an event names the id.
//   - Nothing hangs silently. Each run ends in the desired state, or with a time to run again, or with a
//     problem that says what it is waiting for or what a person should do.
//
// # Terms
//
// The record ([record.Record]) is the state that Chandler stores on the Kubernetes object. It lists the object's
// resources. A resource ([record.Resource]) is one instance id or binding id that may exist at the broker; the
// word never means a Kubernetes object here. "Create" stands for provision and bind, and "delete" for
// deprovision and unbind. Each resource has one of four roles:
//
//   - A candidate is being created. When the create succeeds, it is promoted to current.
//   - The current resource is the one that applications use.
//   - A retired resource is a binding that a rotation has replaced. It stays valid for an overlap period, so
//     that applications can switch to the new credentials, and is then deleted.
//   - An orphan is a candidate whose create failed, and which is being deleted.
//
// Orphan mitigation is the specification's name for deleting an id after a failed create, in case the broker
// created something anyway. Chandler never reuses such an id: the next attempt gets a new one.
//
// An intent ([record.Sending]) is an entry in the record that says that a create, update or delete is about to
// be sent. It is saved before the call and cleared by the reply, so an intent that is found at the start of a
// run means that the reply was lost.
//
// A late request is one that got no reply, and so may still reach the broker after a newer one. A late create
// could undo a delete, and a late update could undo a newer update. Chandler therefore waits until it can no
// longer arrive (see [LateUntil]), and then sends the newer request again.
//
// An operation is asynchronous work that the broker accepted with a 202. A poll asks for its state (GET
// last_operation). A fetch reads the instance or binding itself, which not every broker supports.
//
// A problem ([condition.Problem]) says why the object is not in the desired state, and becomes its Reconciling
// condition. A stalled problem is unlikely to end by itself, and becomes the Stalled condition instead.
//
// # Reading the code
//
// Start at [Run]. It loops over nextCall, which chooses a call, and handleOutcome, which applies the reply to
// the record. A method that returns a *Call returns nil when no call is due, and leaves any problem or requeue
// time in the run's [Result]. The table in table.go says what each kind of broker error means.
package lifecycle
