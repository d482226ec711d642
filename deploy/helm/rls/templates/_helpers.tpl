{{/*
`helm upgrade --reuse-values` does not apply the defaults of a newer values.yaml. So the templates
write (.Values.a).b where .Values.a may be missing, and repeat the defaults that they depend on.
*/}}

{{/* The labels of every object. They also select the pods, so they cannot change. */}}
{{- define "rls.labels" -}}
app.kubernetes.io/name: rls
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* It ends with the labels, so a template can add more at an indent of 4. */}}
{{- define "rls.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "rls.labels" . | nindent 2 }}
{{- end }}

{{/* A scalar as a quoted string. `quote` alone would write the number 1000000 as 1e+06. */}}
{{- define "rls.string" -}}
{{- if kindIs "float64" . }}{{ toJson . | quote }}{{ else }}{{ quote . | default `""` }}{{ end }}
{{- end }}

{{/* The entries of a map of labels or annotations, whose values Kubernetes wants as strings. */}}
{{- define "rls.stringMap" -}}
{{- range $name, $value := . }}
{{ quote $name }}: {{ include "rls.string" $value }}
{{- end }}
{{- end }}

{{/* The peers that the NetworkPolicy lets ask for decisions, as a JSON list. */}}
{{- define "rls.callers" -}}
{{- $callers := .Values.networkPolicy.callers | default list }}
{{- range .Values.networkPolicy.callerNamespaces }}
  {{- $selector := dict "matchLabels" (dict "kubernetes.io/metadata.name" .) }}
  {{- $callers = append $callers (dict "namespaceSelector" $selector) }}
{{- end }}
{{- toJson $callers }}
{{- end }}

{{/*
The default has no constraint on zones. Once a pod has one, the scheduler does not score nodes that
have no zone label, so a cluster without zones would lose the spread over nodes too.
*/}}
{{- define "rls.topologySpreadConstraints" -}}
{{- $overNodes := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
{{- $replicas := dict "matchLabels" (include "rls.labels" . | fromYaml) }}
{{- range .Values.topologySpreadConstraints | default (list $overNodes) }}
  {{- $constraint := deepCopy . }}
  {{- if not (hasKey $constraint "labelSelector") }}
    {{- $_ := set $constraint "labelSelector" $replicas }}
  {{- end }}
- {{ toJson $constraint }}
{{- end }}
{{- end }}
