domain: d
descriptors:
  - {key: remote_address, requests: [/login], rate_limit: 5}
