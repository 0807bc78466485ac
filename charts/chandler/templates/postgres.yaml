{{- if .Values.postgres.enabled }}
{{- $values := .Values.postgres }}
{{- $name := "chandler-postgres" }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $selector := dict "app.kubernetes.io/name" "chandler" "app.kubernetes.io/component" "postgres-broker" }}
{{- $dsnSecret := required "set postgres.dsnSecret to a Secret, in the release's namespace, whose key dsn names the PostgreSQL server" $values.dsnSecret }}
{{- if has $name (list $dsnSecret $values.loginSecret $values.tlsSecret) }}{{ fail "the chart makes the Secret chandler-postgres itself; give yours another name" }}{{ end }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}{{ $image = printf "%s@%s" $.Values.image.repository . }}{{ end }}

{{- /* What the values do not name is made once, and found again by each upgrade. */}}
{{- $old := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $made := dict }}
{{- if not $values.loginSecret }}
{{- $_ := set $made "username" (b64enc "chandler") }}
{{- $_ := set $made "password" ($old.password | default (randAlphaNum 40 | b64enc)) }}
{{- end }}
{{- if and (not $values.tlsSecret) (hasKey $old "tls.key") }}
{{- $_ := merge $made (pick $old "ca.crt" "tls.crt" "tls.key") }}
{{- else if not $values.tlsSecret }}
{{- $ca := genCA $name 3650 }}
{{- $leaf := genSignedCert $name nil (list $host) 3650 $ca }}
{{- $_ := merge $made (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key)) }}
{{- end }}
{{- $login := $values.loginSecret | default $name }}
{{- $config := toYaml $values.config }}
{{- with $made }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "chandler.labels" $ | nindent 4 }}
data: {{- toYaml . | nindent 2 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Values.globalNamespace | quote }}
  {{- include "chandler.kept" $ | nindent 2 }}
data: {{- omit . "tls.crt" "tls.key" | toYaml | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "chandler.labels" . | nindent 4 }}
data:
  config.yaml: {{ quote $config }}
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
      annotations: {{- merge (dict "checksum/settings" (print $config (toJson $made) | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: broker
        image: {{ $image | quote }}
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
            secretKeyRef: {name: {{ quote $dsnSecret }}, key: dsn}
        {{- range list "username" "password" }}
        - name: CHANDLER_BROKER_{{ upper . }}
          valueFrom:
            secretKeyRef: {name: {{ quote $login }}, key: {{ . }}}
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
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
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
        {{- range list "config" "tls" "server" }}
        - {name: {{ . }}, mountPath: /etc/chandler/{{ . }}, readOnly: true}
        {{- end }}
      volumes:
      - {name: config, configMap: {name: {{ $name }}}}
      - {name: tls, secret: {secretName: {{ $values.tlsSecret | default $name | quote }}}}
      - {name: server, secret: {secretName: {{ quote $dsnSecret }}}}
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
{{- if $values.register }}
{{- $metadata := include "chandler.kept" . | fromYaml }}
{{- if not (.Capabilities.APIVersions.Has "chandler.dev/v1/ServiceBroker") }}
{{- /* Helm refuses a kind that comes with the same install, except in a hook. These marks let the next upgrade take the object over. */}}
{{- $_ := set $metadata.labels "app.kubernetes.io/managed-by" .Release.Service }}
{{- $_ := merge $metadata.annotations (dict "helm.sh/hook" "post-install" "meta.helm.sh/release-name" .Release.Name "meta.helm.sh/release-namespace" .Release.Namespace) }}
{{- end }}
---
apiVersion: chandler.dev/v1
kind: ServiceBroker
metadata:
  name: postgres
  namespace: {{ .Values.globalNamespace | quote }}
  {{- toYaml $metadata | nindent 2 }}
spec:
  url: https://{{ $host }}
  auth:
    basic:
      secretRef: {name: {{ quote $login }}}
  {{- if not $values.tlsSecret }}
  tls:
    caSecretRef: {name: {{ $name }}}
  {{- else if $values.caBundle }}
  tls:
    caBundle: {{ quote $values.caBundle }}
  {{- end }}
  {{- with $values.offers }}
  offers: {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}
