apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "rls.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "rls.labels" . | nindent 6 }}
