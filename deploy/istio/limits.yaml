# The limits for gateway.yaml and sidecar.yaml, which are the output of:
#   rls envoy --format istio --config limits.yaml --domain gateway
#   rls envoy --format istio --config limits.yaml --domain orders --namespace shop --workload app=orders
domain: gateway
response_headers: true
keys:
  path: {type: path, from: path}
descriptors:
  - key: remote_address
    requests: [/*]
    rate_limit: 600/minute
    descriptors:
      - {key: path, value: /login, rate_limit: 5/minute}
      - {key: path, rate_limit: {unlimited: true}}
---
domain: orders
descriptors:
  - key: service # one limit for all callers of the workload
    value: orders
    requests: [/*]
    rate_limit: 6000/minute
