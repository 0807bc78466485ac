// Package bench measures the real controller on a real control plane, against the floor: a bare
// client that makes only the unavoidable writes. Its benchmarks report, and its tests assert counts.
package bench
