{{- $mutating := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- range $path, $_ := .Files.Glob "files/policy/**.yaml" }}
{{- /* A file with a mutating policy is installed whole or not at all. */}}
{{- if or $mutating (not (regexMatch "(?m)^kind: MutatingAdmissionPolicy" ($.Files.Get $path))) }}
{{- include "chandler.file" (dict "root" $ "path" $path "keep" (eq (base $path) "deletion-protection.yaml")) }}
{{- end }}
{{- end }}
