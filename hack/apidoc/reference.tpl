{{- /* gvList is the page. The kinds that users write come first, and a kind that is not named here comes last. */ -}}
{{- define "gvList" -}}
{{- $api := index . 0 -}}
{{- $kinds := list "ServiceInstance" "ServiceBinding" "ServiceBroker" "ServiceClass" "ServicePlan" -}}
{{- range $api.SortedKinds }}{{ if not (hasSuffix "List" .) }}{{ $kinds = append $kinds . | uniq }}{{ end }}{{ end -}}
<!-- Generated from api/v1 by make generate. DO NOT EDIT. -->

# API reference

This page lists every field of Chandler's kinds. All of them are namespaced, and have the `apiVersion` `{{ $api.GroupVersionString }}`.
For examples, see [instances](instances.md), [bindings](bindings.md) and [brokers](brokers.md). On a cluster, `kubectl explain` shows
the same text:

```sh
kubectl explain servicebindings.spec.rotation --api-version {{ $api.GroupVersionString }}
```

A field is optional unless it is marked as required. A duration is written as in `90s`, `10m` or `720h`, and a time as in
`2030-01-31T09:00:00Z`. For each rule, the page quotes the error that you get if you break it.
{{ range $kinds }}
- [{{ . }}](#{{ lower . }})
{{- end }}
{{- $written := dict }}
{{- range $kinds }}{{ template "section" dict "type" ($api.TypeForKind .) "api" $api "written" $written }}{{ end }}
{{ end -}}

{{- /* section describes a struct, and then each struct that it holds and that has no section yet. */ -}}
{{- define "section" -}}
{{- $_ := set .written .type.Name true }}

{{ if .type.GVK }}##{{ else }}###{{ end }} {{ .type.Name }}

{{ template "text" .type.Doc }}
{{- range index .type.Markers "kubebuilder:resource" }} Short name{{ if gt (len .ShortName) 1 }}s{{ end }}: `{{ join "`, `" .ShortName }}`.{{ end }}

| Field | Type | Description | Allowed values |
|---|---|---|---|
{{- range .type.Members }}{{ if ne .Type.Name "ObjectMeta" }}
| `{{ .Name }}` | {{ template "type" .Type }}{{ if not (index .Markers "optional") }}, required{{ end }} | {{ template "text" .Doc }}
{{- if and .Default (ne .Name "status") }} The default is `{{ .Default }}`.{{ end }} | {{ template "limits" . }} |
{{- end }}{{ end }}
{{- with index .type.Markers "kubebuilder:validation:XValidation" }}
{{ range . }}
- Rule: “{{ template "text" .Message }}”
{{- end }}
{{- end }}
{{- range .type.Members }}
{{- $held := index $.api.Types (default .Type .Type.ValueType).Name }}
{{- if and $held $held.Members (not (hasKey $.written $held.Name)) }}{{ template "section" dict "type" $held "api" $.api "written" $.written }}{{ end }}
{{- end }}
{{- end -}}

{{- /* type names a Go type as a manifest has it. */ -}}
{{- define "type" -}}
{{- $kind := toJson .Kind | trimAll "\"" -}}
{{- $plain := dict "bool" "boolean" "int32" "integer" "int64" "integer" "Duration" "duration" "Time" "time" "RawExtension" "any object" -}}
{{- $kubernetes := dict "Condition" "[condition](https://pkg.go.dev/k8s.io/apimachinery/pkg/apis/meta/v1#Condition)" "LabelSelector" "[label selector](https://kubernetes.io/docs/concepts/overview/working-with-objects/labels/#label-selectors)" -}}
{{- if eq $kind "SLICE" }}list of {{ template "type" .UnderlyingType }}
{{- else if eq $kind "MAP" }}map of {{ template "type" .ValueType }}
{{- else if eq $kind "POINTER" }}{{ template "type" .UnderlyingType }}
{{- else if hasKey $plain .Name }}{{ get $plain .Name }}
{{- else if hasKey $kubernetes .Name }}{{ get $kubernetes .Name }}
{{- else if eq $kind "ALIAS" }}{{ template "type" .UnderlyingType }}
{{- else if eq $kind "STRUCT" }}[{{ .Name }}](#{{ lower .Name }})
{{- else }}{{ .Name }}
{{- end -}}
{{- end -}}

{{- /* limits puts a field's validation markers into words. One that is not known here stops the generator. */ -}}
{{- define "limits" -}}
{{- $words := dict "Minimum" "At least %v" "Maximum" "At most %v" "MinLength" "At least %v characters" "MaxLength" "At most %v characters"
  "MinItems" "At least %v items" "MaxItems" "At most %v items" "MinProperties" "At least %v keys" "MaxProperties" "At most %v keys"
  "items:MinLength" "Each at least %v characters" "items:MaxLength" "Each at most %v characters"
  "Pattern" "Matches `%v`" "items:Pattern" "Each matches `%v`" -}}
{{- /* A field inherits the rules of its struct, which that struct's section lists. */ -}}
{{- $inherited := index (default .Type .Type.UnderlyingType).Markers "kubebuilder:validation:XValidation" -}}
{{- $limits := list }}{{ $rules := list -}}
{{- range $marker, $values := .Markers }}{{ if hasPrefix "kubebuilder:validation:" $marker }}
{{- $name := trimPrefix "kubebuilder:validation:" $marker }}
{{- range $values }}
{{- if has $name (list "Enum" "items:Enum") }}{{ $limits = append $limits (printf "`%s`" (join "`, `" .)) }}
{{- else if eq $name "XValidation" }}{{ if not (and $.Type.Members (has . $inherited)) }}{{ $rules = append $rules (printf "Rule: “%s”" .Message) }}{{ end }}
{{- else if hasKey $words $name }}{{ $limits = append $limits (regexReplaceAll `\b1 (\w+)s$` (printf (get $words $name) .) "1 $1") }}
{{- else if ne $name "Type" }}{{ fail (printf "hack/apidoc/reference.tpl has no words for +%s; add them to limits" $marker) }}
{{- end }}
{{- end }}
{{- end }}{{ end -}}
{{ concat (sortAlpha $limits) $rules | join "<br>" | replace "|" "\\|" }}
{{- end -}}

{{- /* text keeps a comment on one line, and keeps Markdown from reading its signs. */ -}}
{{- define "text" -}}
{{ regexReplaceAll `([*<|])` (regexReplaceAll `\s+` (trim .) " ") `\$1` }}
{{- end -}}
