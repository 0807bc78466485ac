{{- if eq .Values.globalNamespace .Release.Namespace }}
{{- fail "globalNamespace is the release's own namespace, so removing the controller would remove every broker; install with --namespace chandler-system" }}
{{- end }}
{{- if .Values.createGlobalNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Values.globalNamespace | quote }}
  {{- include "chandler.kept" . | nindent 2 }}
{{- end }}
