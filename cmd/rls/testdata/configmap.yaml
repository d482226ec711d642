apiVersion: v1
kind: ConfigMap
data:
  config.yaml: |
    domain: shop
    descriptors:
      - key: remote_address
        rate_limit: {unit: minuts, requests_per_unit: 5}
