# A servicebinding.io controller gathers the roles with this label, and so may read bindings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chandler-servicebinding
  labels:
    servicebinding.io/controller: "true"
  annotations:
    chandler.dev/schema-revision: "1"
rules:
- apiGroups: [chandler.dev]
  resources: [servicebindings]
  verbs: [get, list, watch]
