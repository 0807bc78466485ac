{{- $labels := include "chandler.labels" . -}}
apiVersion: v1
kind: Service
metadata:
  name: chandler-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "chandler.selector" . | nindent 4 }}
spec:
  selector: {{- include "chandler.selector" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: chandler
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (fromYaml $labels) .labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "chandler.selector" $ | nindent 6 }}
  endpoints:
  - {port: metrics, interval: {{ .interval }}, honorLabels: true}
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: chandler
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (fromYaml $labels) .labels | toYaml | nindent 4 }}
spec: {{- include "chandler.read" (dict "root" $ "path" "files/monitoring/alerts.yaml") | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: chandler-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (fromYaml $labels) .labels | toYaml | nindent 4 }}
data:
  chandler.json: {{ include "chandler.read" (dict "root" $ "path" "files/monitoring/dashboard.json") | quote }}
{{- end }}
{{- end }}
