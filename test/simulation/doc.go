// Package simulation runs the lifecycle engine through random histories, against a model cluster
// and a model broker on a fake clock, and checks that it never destroys, leaks or sticks.
// A second model has two namespaces, with moves, lost receipts, old backups and edited records. It checks
// that no call reaches another namespace's service, and that no quota is passed.
//
// A failure prints its history, shrunk, and the flags that repeat it. `make simulate` runs millions.
package simulation
