{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rls.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "rls.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  # A rule with an empty "from" would let everybody in, so it is left out.
  ingress:
    {{- with include "rls.callers" . | fromJsonArray }}
    - {from: {{ toJson . }}, ports: [{port: grpc}, {port: http}]}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - {from: {{ toJson . }}, ports: [{port: admin}]}
    {{- end }}
{{- end }}
