# The account and its right to the lease outlive an uninstall, so that a pod that is stopping can still release the lease.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: chandler
  namespace: {{ .Release.Namespace | quote }}
  {{- include "chandler.kept" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chandler-controller
  labels: {{- include "chandler.labels" . | nindent 4 }}
rules:
# It neither creates nor deletes what users ask for.
- apiGroups: [chandler.dev]
  resources: [servicebindings, servicebrokers, serviceinstances]
  verbs: [get, list, watch, patch]
- apiGroups: [chandler.dev]
  resources: [servicebindings/status, servicebrokers/status, serviceinstances/status]
  verbs: [update, patch]
- apiGroups: [chandler.dev]
  resources: [serviceclasses, serviceplans]
  verbs: [get, list, watch, create, update, delete, deletecollection]
# A deletion that comes from deleting a type must delete no service.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [servicebindings.chandler.dev, serviceinstances.chandler.dev]
  verbs: [get]
# Who asked is believed only while this policy is in force.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  resourceNames: [requester.chandler.dev]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# Logins, parameters and credentials.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
# Parameters and receipts. A Role in the global namespace would vanish while that namespace's deletion waits for the controller.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, delete]
# A controller whose lease is in another namespace may hold a broker.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
# A binding's spec.restart and spec.restartAll.
- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: [get, list, watch, patch]
# Old credentials stay until a restarted workload's old pods are gone. Only the pods' metadata is read.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
# A binding's spec.expose.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [monitoring.coreos.com]
  resources: [servicemonitors]
  verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: chandler-controller
  labels: {{- include "chandler.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chandler-controller}
subjects:
- {kind: ServiceAccount, name: chandler, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: chandler-leader-election
  namespace: {{ .Release.Namespace | quote }}
  {{- include "chandler.kept" . | nindent 2 }}
rules:
# Each shard has a lease, and reads the others'.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chandler-leader-election
  namespace: {{ .Release.Namespace | quote }}
  {{- include "chandler.kept" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: chandler-leader-election}
subjects:
- {kind: ServiceAccount, name: chandler, namespace: {{ .Release.Namespace | quote }}}
