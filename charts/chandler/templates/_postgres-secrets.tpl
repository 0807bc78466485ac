{{/*
Takes a broker, prints nothing, and sets these on it:

  secret    The data of its Secret in the release's namespace. What the values do not name is made once, and found again by
            each upgrade. No key is ever dropped, since pods of an earlier revision may still read it.
  shared    The data of its Secret in the global namespace, which the controller reads.
  checksum  A digest of the login and the certificate that the chart gives to the pods.
  settled   Whether every pod is known to have that login and that certificate already.
*/}}
{{- define "chandler.postgres.prepareSecrets" -}}
{{- $secret := (lookup "v1" "Secret" .root.Release.Namespace .name).data | default dict }}
{{- $oldShared := (lookup "v1" "Secret" .root.Values.globalNamespace .name).data | default dict }}
{{- $used := list }}
{{- if not .values.loginSecret }}
{{- /* The global copy outlives a renewal of the certificate and an uninstall, and so keeps the login the same. */}}
{{- $_ := set $secret "username" (b64enc "chandler") }}
{{- $_ := set $secret "password" (coalesce $secret.password $oldShared.password (randAlphaNum 40 | b64enc)) }}
{{- $used = append $used $secret.password }}
{{- end }}
{{- if not .values.tlsSecret }}
{{- if not (hasKey $secret "tls.key") }}
{{- $ca := genCA .name 3650 }}
{{- $leaf := genSignedCert .name nil (list .host) 3650 $ca }}
{{- $_ := mergeOverwrite $secret (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key)) }}
{{- end }}
{{- $used = append $used (get $secret "tls.crt") }}
{{- end }}
{{- $checksum := toJson $used | sha256sum }}

{{- $live := lookup "apps/v1" "Deployment" .root.Release.Namespace .name }}
{{- $status := $live.status | default dict }}
{{- $settled := and
  (eq $checksum (dig "spec" "template" "metadata" "annotations" "checksum/secrets" "" $live))
  (eq (int $status.observedGeneration) (int ($live.metadata).generation))
  (eq (int $status.updatedReplicas) (int $status.replicas)) }}

{{- /* Until the pods have settled, some may serve an earlier certificate, so its issuer stays trusted. */}}
{{- $shared := pick $secret "username" "password" "ca.crt" }}
{{- if and (not $settled) (hasKey $shared "ca.crt") }}
{{- $bundle := print (get $shared "ca.crt" | b64dec) (get $oldShared "ca.crt" | b64dec) }}
{{- $issuers := regexFindAll "-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----" $bundle -1 | uniq }}
{{- $_ := set $shared "ca.crt" (print (join "\n" $issuers) "\n" | b64enc) }}
{{- end }}

{{- $_ := set . "secret" $secret }}
{{- $_ := set . "shared" $shared }}
{{- $_ := set . "checksum" $checksum }}
{{- $_ := set . "settled" $settled }}
{{- end }}

{{/* Helm writes these in order, so the controller is told of a new issuer before any pod gets its certificate. */}}
{{- define "chandler.postgres.secrets" -}}
{{- if .secret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .name }}
  namespace: {{ .root.Values.globalNamespace | quote }}
  {{- include "chandler.kept" .root | nindent 2 }}
data: {{- toYaml .shared | nindent 2 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "chandler.labels" .root | nindent 4 }}
data: {{- toYaml .secret | nindent 2 }}
{{- end }}
{{- end }}
