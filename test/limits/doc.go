// Package limits tests that the controller stays under a cap of 256 MiB whatever tenants store, and
// goes on serving other tenants. It is a long suite, and runs only on Linux, without the race detector.
package limits
