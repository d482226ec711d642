{{- if (.Values.autoscaling).enabled }}
{{- $min := .Values.autoscaling.minReplicas | default 2 | int }}
{{- $max := .Values.autoscaling.maxReplicas | default 10 | int }}
{{- if gt $min $max }}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "rls.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name | quote }}}
  minReplicas: {{ $min }}
  maxReplicas: {{ $max }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ .Values.autoscaling.targetCPUUtilizationPercentage | default 70 }}
{{- end }}
