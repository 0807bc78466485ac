// Package trust decides what an object may do with the record that it carries. It does no I/O.
//
// Tenants can write annotations, and anyone can restore an old backup. Two rules make that safe:
//
//   - A record that only an annotation tells of keeps nothing but the fields that [Filter] allows.
//   - An id has one holder in the cluster. Its receipt says who that is, or else the instances that
//     Chandler has accepted do. See [Review.MayUse].
package trust
