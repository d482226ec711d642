apiVersion: v1
kind: ConfigMap
data:
  config.yaml: |
    domain: edge
