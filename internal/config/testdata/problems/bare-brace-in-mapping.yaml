domain: d
descriptors:
  - key: route
    value: items
    requests:
      - {match: /{tenant}, release: false}
