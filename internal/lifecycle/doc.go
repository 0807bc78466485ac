// Package lifecycle decides what to do about a remote resource: an instance or a binding at a
// broker. It does no I/O and reads no clock. Given a [Record] of what may exist and an [Input]
// that says what is wanted, [Run] asks a [World] to save and to call, in the order that keeps
// three promises:
//
//   - No data is destroyed unasked. An instance is deleted when the user deleted its object, or
//     when its create failed and it provably never held data (see mayMitigate).
//   - Nothing leaks. An id is saved before it is sent, and stays until the broker confirms its end.
//   - Nothing sticks. Each run ends settled, with a time to look again, or with a problem that
//     names the way out.
//
// What each kind of failure means is in table.go.
package lifecycle
