domain: edge
descriptors:
  - key: host
    value: a
