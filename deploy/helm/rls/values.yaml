# A value that is not in this file is an error. Each Secret must be in the release's namespace.

# The image that you built from deploy/Dockerfile.
image: rls:dev
# As in a pod: [{name: my-registry}].
imagePullSecrets: []
# Not used when autoscaling is enabled.
replicas: 2

# The limit file; or use --set-file limits=limits.yaml. A change applies with no restart.
# Its domain must be that of Envoy's filter: rls admits every request of any other domain.
# With RLS_XDS in env, it must be "".
limits: |
  domain: edge
  descriptors:
    - key: remote_address
      rate_limit: {unit: minute, requests_per_unit: 600}

redis:
  # Give url or urlSecret. Write rediss:// for TLS, and leave the password out. See docs/redis.md.
  url: ""
  # A Secret that holds the URL, for one that has credentials in it. A change needs a restart.
  urlSecret: ""
  urlKey: url
  # A Secret that holds the password. New connections use a changed one, with no restart.
  passwordSecret: ""
  passwordKey: password
  # These need a rediss:// URL. New connections use changed certificates, with no restart.
  tls:
    # A Secret that holds the CA of Redis's certificate. Without one, the public CAs are trusted.
    caSecret: ""
    caKey: ca.crt
    # A Secret with the keys "tls.crt" and "tls.key", if Redis wants a client certificate.
    clientCertSecret: ""
    # The name in Redis's certificate, if it is not the URL's host.
    serverName: ""

# A Secret with the key "secret". With one, nobody can match the keys in Redis to guessed addresses.
# A change needs a restart, and starts all counts afresh.
keySecret: ""

# A Secret with the key "token". Without this or adminTokenSecret there is no status page, and /json
# gives no refund. A change needs a restart.
tokenSecret: ""

# Another Secret with the key "token", for the status page, rls client and refunds over /json. The token of
# tokenSecret can then only ask for decisions. A change needs a restart.
adminTokenSecret: ""

# More RLS_* variables, by name: {RLS_ON_STORE_ERROR: allow}. docs/flags.md lists them.
# A variable in env or extraEnv replaces the one of that name that the chart sets, except RLS_REDIS.
env: {}
# More variables, as in a container. Use this for those with valueFrom.
extraEnv: []
# As in a pod and its container. For TLS on the gRPC port, mount the certificate here, and set
# RLS_TLS_CERT, RLS_TLS_KEY and RLS_TLS_PORTS=grpc. The probe and the ServiceMonitor use plain HTTP.
extraVolumes: []
extraVolumeMounts: []

# GOMEMLIMIT is set to 90% of the memory limit. rls takes 90 MiB, up to 220 MiB under overload, and up to 340 MiB
# with a million records or a full local store.
resources:
  requests: {cpu: 100m, memory: 96Mi}
  limits: {memory: 512Mi}

autoscaling:
  # Enabling this on an existing release leaves one replica, until the autoscaler first acts.
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # A percentage of resources.requests.cpu.
  targetCPUUtilizationPercentage: 70

networkPolicy:
  enabled: true
  # Who may ask for decisions. Whoever can, can also spend and refund any client's limit.
  #
  # Every Envoy that calls rls must be here or in callerNamespaces. By default, these are the pods of
  # this namespace and of istio-system. Any other Envoy times out, and then lets each request through
  # unlimited, or refuses each one if it has failure_mode_deny.
  callers:
    - podSelector: {}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}
  # More callers: the names of the namespaces of your gateways, and of the workloads whose sidecars
  # call rls. For example: [istio-ingress, shop].
  callerNamespaces: []
  # Who may reach the admin port.
  scrapers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

service:
  annotations: {}
  labels: {}

serviceMonitor:
  enabled: false
  labels: {}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# If this is empty, the replicas are spread over nodes where that is possible. A constraint with no
# labelSelector gets that of the replicas. If all your nodes have a zone, spread over both:
#   - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
#   - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
topologySpreadConstraints: []
