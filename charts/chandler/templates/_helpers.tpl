{{/* Names are fixed, because the types and policies allow one release in a cluster. */}}

{{- define "chandler.selector" -}}
app.kubernetes.io/name: chandler
app.kubernetes.io/component: controller
{{- end }}

{{- define "chandler.labels" -}}
app.kubernetes.io/name: chandler
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "chandler.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The metadata that makes Helm, Argo CD, Flux and the documented kubectl delete leave an object. */}}
{{- define "chandler.kept" -}}
labels:
  chandler.dev/uninstall: keep
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Delete=false,Prune=false
  kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}

{{/* Renders the documents of one file under files/, which are data and not templates. Takes root, path and keep. */}}
{{- define "chandler.file" -}}
{{- range regexSplit "(?m)^---\\s*$" (.root.Files.Get .path) -1 }}
{{- $object := fromYaml . }}
{{- if $object.Error }}{{ fail (printf "%s: %s" $.path $object.Error) }}{{ end }}
{{- if $object.kind }}
{{- $_ := merge $object.metadata (dict "labels" (include "chandler.labels" $.root | fromYaml)) }}
{{- if $.keep }}{{ $_ := merge $object.metadata (include "chandler.kept" $.root | fromYaml) }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes root and path, and fails if the chart lacks the file. */}}
{{- define "chandler.read" -}}
{{- required (printf "the chart lacks %s" .path) (.root.Files.Get .path) }}
{{- end }}
