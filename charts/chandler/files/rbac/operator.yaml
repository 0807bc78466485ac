# For a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chandler-operator
  annotations:
    chandler.dev/schema-revision: "2"
rules:
- apiGroups: [chandler.dev]
  resources: [servicebindings, servicebrokers, serviceclasses, serviceinstances, serviceplans]
  verbs: [get, list, watch]
- apiGroups: [chandler.dev]
  resources: [servicebindings, servicebrokers, serviceinstances]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [chandler.dev]
  resources: [servicebindings, serviceinstances]
  verbs: [abandon, claim]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [get, list, watch]
# For chandler doctor, which checks that a controller holds its lease. That may be in any namespace.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list]
---
# For a RoleBinding in the global namespace, which holds the receipts and the brokers' logins.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chandler-catalog-operator
  annotations:
    chandler.dev/schema-revision: "1"
rules:
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, list, watch, create, update, patch, delete]
