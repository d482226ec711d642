apiVersion: v1
kind: ConfigMap
metadata: {{- include "rls.metadata" . | nindent 2 }}
data:
  limits.yaml: {{ .Values.limits | quote }}
