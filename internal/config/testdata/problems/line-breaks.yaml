domain: edge
descriptors:
  - key: literal
    value: |
      login
    rate_limit: &limit {unit: day, requests_per_unit: 1}
  - key: folded
    value_regex: >
      /api/v[0-9]+/.*
    rate_limit: *limit
  - key: stripped
    value_regex: >-
      /api/v[0-9]+/.*
    rate_limit: *limit
