{{- range $path, $_ := .Files.Glob "files/rbac/*.yaml" }}
{{- include "chandler.file" (dict "root" $ "path" $path) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chandler-catalog-reader
  namespace: {{ .Values.globalNamespace | quote }}
  labels: {{- include "chandler.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chandler-catalog-reader}
{{- if hasKey .Values "catalogReaders" }}
subjects: {{- toYaml .Values.catalogReaders | nindent 2 }}
{{- else }}
{{- /* An upgrade with --reuse-values does not get the defaults of values that are new to it. */}}
subjects:
- {kind: Group, name: "system:authenticated"}
{{- end }}
{{- with .Values.operators }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: chandler-operator
  labels: {{- include "chandler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chandler-operator}
subjects: {{- toYaml . | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chandler-catalog-operator
  namespace: {{ $.Values.globalNamespace | quote }}
  labels: {{- include "chandler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chandler-catalog-operator}
subjects: {{- toYaml . | nindent 0 }}
{{- end }}
