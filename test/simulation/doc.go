// Package simulation runs the lifecycle engine through random histories, against a model cluster
// and a model broker on a fake clock, and checks that it never destroys, leaks or sticks.
//
// A failure prints its history, shrunk, and the flags that repeat it. `make simulate` runs millions.
package simulation
