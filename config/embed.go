// Package config embeds the manifests that Chandler installs by itself. It is no part of the public API.
package config

import "embed"

// CRDs holds the generated custom resource definitions, as crd/*.yaml.
//
//go:embed crd/*.yaml
var CRDs embed.FS

// Policies holds the admission policies and their bindings, as policy/*.yaml.
//
//go:embed policy/*.yaml
var Policies embed.FS

// MutatingPolicies holds those that need Kubernetes 1.36, as policy/mutating/*.yaml.
//
//go:embed policy/mutating/*.yaml
var MutatingPolicies embed.FS

// Roles holds the ClusterRoles for tenants, operators and other controllers, as rbac/*.yaml.
//
//go:embed rbac/*.yaml
var Roles embed.FS
