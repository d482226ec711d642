# The default values of version 0.1.0 of the chart.
image: rls:dev
imagePullSecrets: []
replicas: 2
redis:
  url: ""
  passwordSecret: ""
tokenSecret: ""
limits: |
  domain: edge
  descriptors:
    - key: remote_address
      rate_limit: {unit: minute, requests_per_unit: 600}
env: {}
resources:
  requests: {cpu: 100m, memory: 96Mi}
  limits: {memory: 256Mi}
networkPolicy:
  enabled: true
  callers:
    - podSelector: {}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}
  scrapers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
serviceMonitor:
  enabled: false
  labels: {}
