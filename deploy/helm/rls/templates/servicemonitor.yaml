{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "rls.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- include "rls.stringMap" . | trim | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "rls.labels" . | nindent 6 }}
  endpoints:
    - {port: http-admin, path: /metrics}
{{- end }}
