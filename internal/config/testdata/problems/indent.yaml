domain: edge
descriptors:
  - key: a
      value: b
