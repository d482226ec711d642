domain: d
descriptors:
  - key: route
    value: login
    penalty: {after: 5, ban: 5m}
    descriptors: [{key: remote_address, rate_limit: 1/day}]
