domain: edge
descriptors:
  - key: host
    value: *.shop.test
