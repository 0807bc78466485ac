// Package osb is the Open Service Broker API, version 2.17, as Go interfaces.
//
// A [Provider] lists services and manages their instances and bindings. [Client] is the
// Provider that talks to a broker over HTTP, and [NewHandler] serves any Provider as a broker.
// Results and errors are typed, so neither side handles status codes: see [Outcome] and [Kind].
//
// The package imports nothing from Kubernetes.
package osb
