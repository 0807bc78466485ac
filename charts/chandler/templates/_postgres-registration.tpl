{{/* Takes a broker, and prints its ServiceBroker. */}}
{{- define "chandler.postgres.registration" -}}
{{- $release := .root.Release }}
{{- $capabilities := .root.Capabilities }}
{{- $metadata := include "chandler.kept" .root | fromYaml }}
{{- /* The controller fetches the catalog again after each rollout of this Deployment. */}}
{{- $_ := set $metadata.annotations "chandler.dev/deployment" (print $release.Namespace "/" .name) }}

{{- /*
Helm refuses a kind that comes with the same install, except in a hook. Argo CD has no such limit, and would not compare a hook
with Git. It renders with helm template, in which a lookup finds nothing.
*/}}
{{- if and (not ($capabilities.APIVersions.Has "chandler.dev/v1/ServiceBroker")) (lookup "v1" "Namespace" "" "kube-system") }}
{{- /* A rollback to this revision must write the object again. Helm 3 can only create a hook, which would fail. */}}
{{- $events := semverCompare ">=4.0.0-0" $capabilities.HelmVersion.Version | ternary "post-install,post-rollback" "post-install" }}
{{- /* Helm deletes a hook before writing it unless it has a policy, and ignores a policy that it does not know. */}}
{{- $_ := merge $metadata.annotations (dict "helm.sh/hook" $events "helm.sh/hook-delete-policy" "never") }}
{{- /* These marks let the next upgrade take the object over. */}}
{{- $_ := merge $metadata.annotations (dict "meta.helm.sh/release-name" $release.Name "meta.helm.sh/release-namespace" $release.Namespace) }}
{{- $_ := set $metadata.labels "app.kubernetes.io/managed-by" $release.Service }}
{{- end }}
---
apiVersion: chandler.dev/v1
kind: ServiceBroker
metadata:
  name: postgres{{ .suffix }}
  namespace: {{ .root.Values.globalNamespace | quote }}
  {{- toYaml $metadata | nindent 2 }}
spec:
  url: https://{{ .host }}
  auth:
    basic:
      secretRef: {name: {{ .values.loginSecret | default .name | quote }}}
  {{- if not .values.tlsSecret }}
  tls:
    caSecretRef: {name: {{ .name }}}
  {{- else if .values.caBundle }}
  tls:
    caBundle: {{ quote .values.caBundle }}
  {{- end }}
  {{- with .values.offers }}
  offers: {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
