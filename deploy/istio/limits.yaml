# The limits for gateway.yaml and sidecar.yaml.
domain: gateway
response_headers: true
keys: {path: path}
descriptors:
  - key: remote_address
    rate_limit: {unit: minute, requests_per_unit: 600}
    descriptors:
      - key: path
        value: /login
        rate_limit: {unit: minute, requests_per_unit: 5}
      - key: path
        rate_limit: {unlimited: true}
---
domain: orders
descriptors:
  - key: service
    value: orders
    rate_limit: {unit: minute, requests_per_unit: 6000}
