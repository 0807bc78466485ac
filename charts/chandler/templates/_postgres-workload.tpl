{{/* Takes a broker, and prints its Deployment, Service and disruption budget. */}}
{{- define "chandler.postgres.workload" -}}
{{- $name := .name }}
{{- $values := .values }}
{{- $settled := .settled }}
{{- $selector := dict "app.kubernetes.io/name" "chandler" "app.kubernetes.io/component" (print "postgres-broker" .suffix) }}
{{- /* The configuration is part of each pod, so an upgrade cannot change it under a pod that is running. */}}
{{- $annotations := dict "chandler.dev/config" (toYaml $values.config) "checksum/secrets" .checksum }}
{{- with .root }}
{{- /* The first release's pods read their configuration from this ConfigMap, so it stays as it is until they are gone. */}}
{{- with and (not $settled) (lookup "v1" "ConfigMap" .Release.Namespace $name) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- pick .metadata "name" "namespace" "labels" | toYaml | nindent 2 }}
data: {{- toYaml .data | nindent 2 }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "chandler.labels" . | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (deepCopy $selector) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: broker
        image: {{ include "chandler.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - broker
        - postgres
        - --listen=:8443
        - --config=/etc/chandler/config/config.yaml
        - --tls-cert-file=/etc/chandler/tls/tls.crt
        - --tls-key-file=/etc/chandler/tls/tls.key
        - {{ print "--state-database=" $values.stateDatabase | quote }}
        env:
        - name: CHANDLER_BROKER_DSN
          valueFrom:
            secretKeyRef: {name: {{ quote $values.dsnSecret }}, key: dsn}
        {{- range list "username" "password" }}
        - name: CHANDLER_BROKER_{{ upper . }}
          valueFrom:
            secretKeyRef: {name: {{ $values.loginSecret | default $name | quote }}, key: {{ . }}}
        {{- end }}
        ports:
        - {name: https, containerPort: 8443}
        startupProbe:
          httpGet: {path: /healthz, port: https, scheme: HTTPS}
          periodSeconds: 2
          failureThreshold: 150
        livenessProbe:
          httpGet: {path: /healthz, port: https, scheme: HTTPS}
          timeoutSeconds: 5
        # Not /readyz: while its server is down, the broker must stay reachable to say so.
        readinessProbe:
          httpGet: {path: /healthz, port: https, scheme: HTTPS}
          timeoutSeconds: 5
        lifecycle:
          # Requests keep coming until every node knows that the pod is going.
          preStop: {sleep: {seconds: 5}}
        resources: {{- toYaml $values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: settings, mountPath: /etc/chandler/config, readOnly: true}
        - {name: tls, mountPath: /etc/chandler/tls, readOnly: true}
        - {name: server, mountPath: /etc/chandler/server, readOnly: true}
      volumes:
      - name: settings
        downwardAPI:
          items:
          - {path: config.yaml, fieldRef: {fieldPath: "metadata.annotations['chandler.dev/config']"}}
      - {name: tls, secret: {secretName: {{ $values.tlsSecret | default $name | quote }}}}
      - {name: server, secret: {secretName: {{ quote $values.dsnSecret }}}}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels: {{- toYaml $selector | nindent 12 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "chandler.labels" . | nindent 4 }}
spec:
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
  - {name: https, port: 443, targetPort: https}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "chandler.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
