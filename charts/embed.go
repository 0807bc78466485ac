// Package charts embeds the files of the Helm chart that Chandler can also install by itself. It is no part of the public API.
package charts

import "embed"

// CRDFiles is the pattern that matches every file in [CRDs].
const CRDFiles = "chandler/files/crd/*.yaml"

// CRDs holds the generated custom resource definitions.
//
//go:embed chandler/files/crd/*.yaml
var CRDs embed.FS

// Policies holds the validating admission policies and their bindings.
//
//go:embed chandler/files/policy/*.yaml
var Policies embed.FS

// MutatingPolicies holds the mutating admission policies, which need Kubernetes 1.36.
//
//go:embed chandler/files/policy/mutating/*.yaml
var MutatingPolicies embed.FS

// Roles holds the ClusterRoles for tenants, operators and other controllers.
//
//go:embed chandler/files/rbac/*.yaml
var Roles embed.FS
