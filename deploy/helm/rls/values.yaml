# The image that you built from deploy/Dockerfile.
image: rls:dev
imagePullSecrets: []
replicas: 2

redis:
  # Required, with no password in it. See docs/redis.md.
  url: ""
  # A Secret with the key "password".
  passwordSecret: ""

# A Secret with the key "token". Without one there is no status page, and /json gives no refund.
tokenSecret: ""

# The limit file; or use --set-file limits=limits.yaml. A change applies with no restart.
limits: |
  domain: edge
  descriptors:
    - key: remote_address
      rate_limit: {unit: minute, requests_per_unit: 600}

# More RLS_* variables, by name.
env: {}

resources:
  requests: {cpu: 100m, memory: 96Mi}
  limits: {memory: 256Mi}

networkPolicy:
  enabled: true
  # Who may ask for decisions. Whoever can, can also spend and refund any client's limit.
  callers:
    - podSelector: {}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}
  # Who may reach the admin port.
  scrapers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

serviceMonitor:
  enabled: false
  labels: {}
