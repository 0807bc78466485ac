# These join Kubernetes' view, edit and admin roles. None writes a status, a class or a plan.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chandler-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  annotations:
    chandler.dev/schema-revision: "1"
rules:
- apiGroups: [chandler.dev]
  resources: [servicebindings, servicebrokers, serviceclasses, serviceinstances, serviceplans]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chandler-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  annotations:
    chandler.dev/schema-revision: "1"
rules:
- apiGroups: [chandler.dev]
  resources: [servicebindings, serviceinstances]
  verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chandler-admin
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
  annotations:
    chandler.dev/schema-revision: "1"
rules:
- apiGroups: [chandler.dev]
  resources: [servicebindings, serviceinstances]
  verbs: [abandon]
- apiGroups: [chandler.dev]
  resources: [servicebrokers]
  verbs: [create, update, patch, delete, deletecollection]
---
# Bound to every authenticated user, in the global namespace only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chandler-catalog-reader
  annotations:
    chandler.dev/schema-revision: "1"
rules:
- apiGroups: [chandler.dev]
  resources: [serviceclasses, serviceplans]
  verbs: [get, list, watch]
