{{/*
The container's variables. No name may occur twice, because server-side apply refuses that.
extraEnv comes first, so that redis.url and env can refer to its variables as $(NAME).
*/}}
{{- define "rls.env" -}}
{{- $given := include "rls.givenEnv" . | fromJson }}
{{- range .Values.extraEnv }}
- {{ toJson . }}
{{- end }}
{{- range include "rls.chartEnv" . | fromYamlArray }}
{{- if not (hasKey $given .name) }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- range $name, $value := .Values.env }}
- {name: {{ quote $name }}, value: {{ include "rls.string" $value }}}
{{- end }}
{{- end }}

{{/* A JSON map from each name in env and extraEnv to its value, or to its valueFrom. */}}
{{- define "rls.givenEnv" -}}
{{- $given := deepCopy (.Values.env | default dict) }}
{{- range .Values.extraEnv }}
  {{- if hasKey $given .name }}
    {{- fail (printf "%s is given twice in env and extraEnv" .name) }}
  {{- end }}
  {{- $_ := set $given .name (.value | default .valueFrom) }}
{{- end }}
{{- toJson $given }}
{{- end }}

{{/* The variables that follow from the other values. */}}
{{- define "rls.chartEnv" -}}
{{- $redis := .Values.redis }}
{{- /* rls refuses to start with both files and xDS. */}}
{{- if not (include "rls.givenEnv" . | fromJson).RLS_XDS }}
- {name: RLS_CONFIG, value: /etc/rls/limits}
{{- end }}
{{- if $redis.urlSecret }}
- name: RLS_REDIS
  valueFrom:
    secretKeyRef: {name: {{ quote $redis.urlSecret }}, key: {{ $redis.urlKey | default "url" | quote }}}
{{- else }}
- {name: RLS_REDIS, value: {{ quote $redis.url }}}
{{- end }}
{{- if $redis.passwordSecret }}
- {name: RLS_REDIS_PASSWORD_FILE, value: /etc/rls/redis/{{ $redis.passwordKey | default "password" }}}
{{- end }}
{{- if ($redis.tls).caSecret }}
- {name: RLS_REDIS_TLS_CA, value: /etc/rls/redis-ca/ca.crt}
{{- end }}
{{- if ($redis.tls).clientCertSecret }}
- {name: RLS_REDIS_TLS_CERT, value: /etc/rls/redis-client/tls.crt}
- {name: RLS_REDIS_TLS_KEY, value: /etc/rls/redis-client/tls.key}
{{- end }}
{{- with ($redis.tls).serverName }}
- {name: RLS_REDIS_TLS_SERVER_NAME, value: {{ quote . }}}
{{- end }}
{{- if .Values.keySecret }}
- {name: RLS_KEY_SECRET_FILE, value: /etc/rls/key/secret}
{{- end }}
{{- if .Values.tokenSecret }}
- {name: RLS_TOKEN_FILE, value: /etc/rls/token/token}
{{- end }}
{{- if .Values.adminTokenSecret }}
- {name: RLS_ADMIN_TOKEN_FILE, value: /etc/rls/admin-token/token}
{{- end }}
{{- with include "rls.goMemLimit" . }}
- {name: GOMEMLIMIT, value: {{ quote . }}}
{{- end }}
{{- end }}

{{/*
90% of the container's memory limit, in bytes, or nothing if it has no limit. The rest is for the
memory that Go does not count, such as the program's code and the kernel's socket buffers.
*/}}
{{- define "rls.goMemLimit" -}}
{{- $quantity := ((.Values.resources).limits).memory | default 0 | toString }}
{{- $number := regexFind `^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?` $quantity }}
{{- $suffix := trimPrefix $number $quantity }}
{{- $factors := dict
  "m" 0.001 "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18
  "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 "Ei" 0x1p60 }}
{{- if not (and $number (hasKey $factors $suffix)) }}
  {{- fail (printf "resources.limits.memory is %q, which is not a quantity such as 256Mi" $quantity) }}
{{- end }}
{{- $bytes := mulf (float64 $number) (get $factors $suffix) 0.9 | int64 }}
{{- if gt $bytes 0 }}{{ $bytes }}{{ end }}
{{- end }}
