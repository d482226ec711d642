{{- define "rls.labels" -}}
app.kubernetes.io/name: rls
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rls.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "rls.labels" . | nindent 2 }}
{{- end }}
