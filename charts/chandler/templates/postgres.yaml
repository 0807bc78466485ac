{{- /* One PostgreSQL broker for postgres, and one for each entry of postgresBrokers. The parts are in _postgres-*.tpl. */}}
{{- $brokers := list }}
{{- if .Values.postgres.enabled }}
{{- $brokers = append $brokers (dict "path" "postgres" "suffix" "" "values" .Values.postgres) }}
{{- end }}
{{- range $key, $given := .Values.postgresBrokers }}
{{- $values := dict "enabled" true "register" true "stateDatabase" (print "chandler_broker_" (replace "-" "_" $key)) }}
{{- range $field, $value := pick $.Values.postgres "replicas" "resources" }}{{ $_ := set $values $field $value }}{{ end }}
{{- /* merge would take false and 0 for values that are not set. */}}
{{- range $field, $value := $given }}{{ $_ := set $values $field $value }}{{ end }}
{{- /* With the default name, every order for the class postgresql would have to name a broker. */}}
{{- $_ := set $values "config" (merge (deepCopy ($values.config | default dict)) (dict "service" (dict "name" (print "postgresql-" $key)))) }}
{{- if $values.enabled }}
{{- $brokers = append $brokers (dict "path" (print "postgresBrokers." $key) "suffix" (print "-" $key) "values" $values) }}
{{- end }}
{{- end }}

{{- range $brokers }}
{{- $_ := set . "root" $ }}
{{- $_ := set . "name" (print "chandler-postgres" .suffix) }}
{{- $_ := set . "host" (printf "%s.%s.svc" .name $.Release.Namespace) }}
{{- end }}
{{- include "chandler.postgres.check" $brokers }}
{{- range $brokers }}
{{- include "chandler.postgres.prepareSecrets" . }}
{{- include "chandler.postgres.secrets" . }}
{{- include "chandler.postgres.workload" . }}
{{- if .values.register }}{{ include "chandler.postgres.registration" . }}{{ end }}
{{- end }}
