{{- $ca := .Values.extraCA }}
{{- if and $ca.pem $ca.configMap }}{{ fail "set extraCA.pem or extraCA.configMap, not both" }}{{ end }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- with $ca.pem }}{{ $_ := set $annotations "checksum/extra-ca" (sha256sum .) }}{{ end }}
{{- range $shard := prepend .Values.shards "main" }}
{{- $name := eq $shard "main" | ternary "chandler" (print "chandler-shard-" $shard) }}
{{- $selector := set (include "chandler.selector" $ | fromYaml) "chandler.dev/shard" $shard }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "chandler.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (deepCopy $selector) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: chandler
      enableServiceLinks: false
      securityContext:
        # The image names the user, so a platform that assigns one may.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: {{ include "chandler.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - controller
        - --install-types=false
        - --leader-elect
        - --global-namespace={{ .Values.globalNamespace }}
        - --log-level={{ .Values.logLevel }}
        {{- if ne $shard "main" }}
        - --broker-selector=chandler.dev/shard={{ $shard }}
        {{- else if .Values.shards }}
        - --broker-selector=chandler.dev/shard notin ({{ join "," .Values.shards }})
        {{- end }}
        {{- with .Values.clusterID }}
        - {{ print "--cluster-id=" . | quote }}
        {{- end }}
        {{- with .Values.privateBrokerNetworks }}
        - {{ join "," . | print "--private-broker-networks=" | quote }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        {{- with .Values.proxy.http }}
        - {name: HTTP_PROXY, value: {{ quote . }}}
        {{- end }}
        {{- with .Values.proxy.https }}
        - {name: HTTPS_PROXY, value: {{ quote . }}}
        {{- end }}
        {{- if or .Values.proxy.http .Values.proxy.https .Values.proxy.noProxy }}
        - name: NO_PROXY
          value: {{ concat (list "$(KUBERNETES_SERVICE_HOST)" ".svc" ".cluster.local") .Values.proxy.noProxy | join "," | quote }}
        {{- end }}
        {{- if or $ca.pem $ca.configMap }}
        # Go reads this folder as well as the image's bundle.
        - {name: SSL_CERT_DIR, value: /etc/chandler/ca}
        {{- end }}
        {{- with .Values.extraEnv }}{{ toYaml . | nindent 8 }}{{ end }}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
        startupProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 2
          failureThreshold: 150
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 5
          timeoutSeconds: 5
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
      {{- if or $ca.pem $ca.configMap }}
        volumeMounts:
        - {name: extra-ca, mountPath: /etc/chandler/ca, readOnly: true}
      volumes:
      - name: extra-ca
        configMap: {name: {{ $ca.configMap | default "chandler-extra-ca" | quote }}}
      {{- end }}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels: {{- toYaml $selector | nindent 12 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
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
{{- with $ca.pem }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: chandler-extra-ca
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "chandler.labels" $ | nindent 4 }}
data:
  ca.crt: {{ quote . }}
{{- end }}
