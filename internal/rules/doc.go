// Package rules holds the rules that the controller enforces and the clients check in advance: what
// counts towards a quota, which edits are allowed, which parameters are fixed, and what a deletion keeps.
// It does no I/O.
package rules
