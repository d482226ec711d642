{{/* These refuse values that Kubernetes would accept, but with which rls would not do what they ask. */}}
{{- define "rls.check" -}}
{{- include "rls.checkLimits" . }}
{{- include "rls.checkRedis" . }}
{{- include "rls.checkAutoscaling" . }}
{{- include "rls.checkLabels" . }}
{{- end }}

{{/* "true" unless a variable makes rls take its limits from somewhere other than the ConfigMap. */}}
{{- define "rls.usesLimits" -}}
{{- $given := include "rls.givenEnv" . | fromJson }}
{{- if not (or $given.RLS_XDS $given.RLS_CONFIG) }}true{{ end }}
{{- end }}

{{/*
rls is ready on a file that has a domain and no limit. This only searches the text for a limit that
is not commented out, empty or unlimited. `rls check` finds the other mistakes.
*/}}
{{- define "rls.checkLimits" -}}
{{- if not (kindIs "string" .Values.limits) }}
  {{- fail "limits must be the text of a limit file; use --set-file limits=FILE" }}
{{- end }}
{{- $given := include "rls.givenEnv" . | fromJson }}
{{- if and $given.RLS_XDS (trim .Values.limits) }}
  {{- fail "with RLS_XDS the value limits would be ignored; set limits to \"\", or remove RLS_XDS" }}
{{- end }}
{{- if $given.CONFIG_GRPC_XDS_SERVER_URL }}
  {{- fail "the chart runs `rls serve`, which ignores CONFIG_GRPC_XDS_SERVER_URL and would get no limits from there; set RLS_XDS" }}
{{- end }}
{{- $field := `\brate_limits?["']?\s*:` }}
{{- $noLimit := `\s*(null\b|~|\[\s*\]|\{?\s*"?unlimited"?\s*:\s*true\b)` }}
{{- $text := regexReplaceAll `(?m)^\s*#.*$` .Values.limits "" }}
{{- $text = regexReplaceAll (print $field $noLimit) $text "" }}
{{- if and (include "rls.usesLimits" .) (not (regexMatch $field $text)) }}
  {{- fail "limits has no rate_limit that limits anything, so every request would be admitted; give it a limit file with --set-file limits=FILE" }}
{{- end }}
{{- end }}

{{- define "rls.checkRedis" -}}
{{- if hasKey (include "rls.givenEnv" . | fromJson) "RLS_REDIS" }}
  {{- fail "RLS_REDIS would replace redis.url or redis.urlSecret; give the URL in one of those" }}
{{- end }}
{{- $url := .Values.redis.url | default "" | trim | lower }}
{{- if and $url .Values.redis.urlSecret }}
  {{- fail "give only one of redis.url and redis.urlSecret" }}
{{- end }}
{{- if not (or $url .Values.redis.urlSecret) }}
  {{- fail "redis.url is required, as in redis://redis:6379; or name a Secret that holds it in redis.urlSecret" }}
{{- end }}
{{- $tls := .Values.redis.tls | default dict }}
{{- if and $url (or $tls.caSecret $tls.clientCertSecret $tls.serverName) (not (hasPrefix "rediss" $url)) }}
  {{- fail "redis.tls is set, but redis.url would connect in plain text; start it with rediss" }}
{{- end }}
{{- if and (eq $url "embedded") (or (.Values.autoscaling).enabled (gt (int .Values.replicas) 1)) }}
  {{- fail "with redis.url=embedded each replica would allow the whole limit; use a Redis, or replicas=1 with no autoscaling" }}
{{- end }}
{{- end }}

{{- define "rls.checkAutoscaling" -}}
{{- if (.Values.autoscaling).enabled }}
  {{- if not (or ((.Values.resources).requests).cpu ((.Values.resources).limits).cpu) }}
    {{- fail "autoscaling needs resources.requests.cpu, because its target is a percentage of that" }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "rls.checkLabels" -}}
{{- $extraLabels := dict "podLabels" .Values.podLabels "service.labels" (.Values.service).labels }}
{{- range $valueName, $labels := $extraLabels }}
  {{- range $name, $_ := include "rls.labels" $ | fromYaml }}
    {{- if hasKey ($labels | default dict) $name }}
      {{- fail (printf "%s may not set %s, because the chart selects by it" $valueName $name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
