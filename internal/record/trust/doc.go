// Package trust decides whether an object may act on the record that it carries. It does no I/O.
//
// A record cannot simply be believed, because tenants can write annotations, and anyone can restore an old backup.
// Two rules make that safe:
//
//   - A record that is found only in an annotation is reduced to the fields that [Filter] allows.
//   - Only one instance in the cluster, the holder, may use a service id. If the id has a receipt, that decides
//     which. Otherwise the holder is the instance whose status lists the id. See [Review.MayUse].
//
// An instance counts as accepted once Chandler has written its record to its status.
package trust
