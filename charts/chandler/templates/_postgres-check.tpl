{{/* Takes the list of brokers, and fails on what values.schema.json cannot express. */}}
{{- define "chandler.postgres.check" -}}
{{- $ownNames := list }}
{{- range . }}{{ $ownNames = append $ownNames .name }}{{ end }}
{{- $states := dict }}
{{- range . }}
{{- $_ := required (printf "set %s.dsnSecret to a Secret, in the release's namespace, whose key dsn names the PostgreSQL server" .path) .values.dsnSecret }}
{{- range list .values.dsnSecret .values.loginSecret .values.tlsSecret }}
{{- if has . $ownNames }}{{ fail (printf "the chart makes the Secret %s itself; give yours another name" .) }}{{ end }}
{{- end }}
{{- $state := print .values.dsnSecret "/" .values.stateDatabase }}
{{- if hasKey $states $state }}
{{- fail (printf "%s has the same dsnSecret and stateDatabase as %s, so each would change the other's databases; give it its own stateDatabase" .path (get $states $state)) }}
{{- end }}
{{- $_ := set $states $state .path }}
{{- include "chandler.postgres.checkConfig" . }}
{{- end }}
{{- end }}

{{/* Repeats the broker's checks that its schema cannot hold. A test in test/packaging compares the two. */}}
{{- define "chandler.postgres.checkConfig" -}}
{{- $path := print .path ".config" }}
{{- $seen := list }}
{{- range $i, $plan := .values.config.plans }}
{{- range $field, $value := pick $plan "name" "id" }}
{{- if has (print $field "=" $value) $seen }}
{{- fail (printf "%s.plans[%d] has the %s %q, as an earlier plan has; give it its own" $path $i $field $value) }}
{{- end }}
{{- $seen = append $seen (print $field "=" $value) }}
{{- end }}
{{- include "chandler.postgres.checkDuration" (dict "path" (printf "%s.plans[%d].statementTimeout" $path $i) "text" $plan.statementTimeout "unit" "1ms") }}
{{- include "chandler.postgres.checkDuration" (dict "path" (printf "%s.plans[%d].bindingLifetime" $path $i) "text" $plan.bindingLifetime "unit" "1s") }}
{{- end }}
{{- end }}

{{/* Takes path, text and unit. PostgreSQL counts the units in 32 bits. dateModify adds nothing if it cannot read the text. */}}
{{- define "chandler.postgres.checkDuration" -}}
{{- if .text }}
{{- $start := now }}
{{- $given := ((dateModify .text $start).Sub $start).Nanoseconds }}
{{- $unit := ((dateModify .unit $start).Sub $start).Nanoseconds }}
{{- $longest := mul $unit 2147483647 }}
{{- if or (lt $given $unit) (gt $given $longest) }}
{{- fail (printf "%s is %q; write a duration from %s to %dh, such as 90s or 12h, or leave it out" .path .text .unit (div $longest 3600000000000)) }}
{{- end }}
{{- end }}
{{- end }}
