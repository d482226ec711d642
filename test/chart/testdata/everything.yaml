# Values that switch on every part of the chart.
image: rls:everything
imagePullSecrets: [{name: registry}]
limits: |
  domain: d
  response_headers: true
  descriptors:
    - key: k
      rate_limit: {unit: hour, requests_per_unit: 3}
redis:
  urlSecret: redis-credentials
  urlKey: redis-url
  passwordSecret: redis-credentials
  passwordKey: redis-password
  tls:
    caSecret: redis-ca
    caKey: root.pem
    clientCertSecret: redis-client
    serverName: peer.test
keySecret: rls-key
tokenSecret: rls-token
env: {RLS_LIMIT_HEADER: X-Most, RLS_REDIS_TIMEOUT: 10s, RLS_TLS_PORTS: grpc}
extraEnv:
  - {name: RLS_TLS_CERT, value: /etc/grpc/tls.crt}
  - {name: RLS_TLS_KEY, value: /etc/grpc/tls.key}
  - {name: RLS_KEY_PREFIX, valueFrom: {secretKeyRef: {name: rls-key, key: prefix}}}
extraVolumes: [{name: grpc, secret: {secretName: rls-grpc}}]
extraVolumeMounts: [{name: grpc, mountPath: /etc/grpc, readOnly: true}]
resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 1Gi}
autoscaling: {enabled: true, minReplicas: 3, maxReplicas: 12, targetCPUUtilizationPercentage: 60}
networkPolicy:
  callerNamespaces: [istio-ingress, shop]
service:
  annotations: {service.kubernetes.io/topology-mode: Auto}
  labels: {team: edge}
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
podAnnotations: {prometheus.io/scrape: true, prometheus.io/port: 6070}
podLabels: {sidecar.istio.io/inject: false}
priorityClassName: edge
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: dedicated, operator: Equal, value: edge, effect: NoSchedule}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference:
          matchExpressions: [{key: pool, operator: In, values: [edge]}]
topologySpreadConstraints:
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
  - {topologyKey: kubernetes.io/hostname, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {tier: edge}}}
