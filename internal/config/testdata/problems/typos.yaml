domian: edge
algorithm: slidng
keys:
  user: emial
  client: {type: wallet, trusted_hops: 2}
descriptors:
  - key: a
    ratelimit: {unit: minute, requests_per_unit: 1}
  - key: b
    rate_limit: {unit: minutes, request_per_unit: 1}
  - key: c
    rate_limit: {unit:minute, requests_per_unit: 1}
  - value: d
    shadow_mode: maybe
  - key: e
    rate_limit: {unit: day, requests_per_unit: 1, on_store_error: allow}
  - just text
  - key: f
    descriptors:
      key: g
