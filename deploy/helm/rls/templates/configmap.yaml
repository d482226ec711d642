apiVersion: v1
kind: ConfigMap
metadata: {{- include "rls.metadata" . | nindent 2 }}
data:
  limits.yaml: {{ if kindIs "string" .Values.limits }}{{ .Values.limits | quote }}{{ else }}{{ fail "limits must be the text of a limit file; use --set-file limits=FILE" }}{{ end }}
