{{- /* Helm never upgrades what is in crds/, so the CRDs are templates. */}}
{{- range $path, $_ := .Files.Glob "files/crd/*.yaml" }}
{{- include "chandler.file" (dict "root" $ "path" $path "keep" true) }}
{{- end }}
