domain: edge
keys: {wallet: wallet}
descriptors:
  - key: remote_address
    rate_limit: {unit: second, requests_per_unit: 10}
  - key: remote_address
    rate_limit: {unit: day, requests_per_unit: 1000}
  - {key: remote_address, value: 192.0.2.1}
  - {key: remote_address, value: "::ffff:192.0.2.1"}
  - {key: wallet, value: 0xABCDEF0123456789ABCDEF0123456789ABCDEF01}
  - key: same_window
    rate_limits: [{unit: minute, requests_per_unit: 1}, {unit: second, unit_multiplier: 60, requests_per_unit: 2}]
---
domain: edge
keys: {wallet: email}
descriptors:
  - {key: wallet, value: 0xabcdef0123456789abcdef0123456789abcdef01}
  - {key: office, exempt: true}
  - {key: office, descriptors: [{key: path, rate_limit: {unit: day, requests_per_unit: 1}}]}
  - {key: route, descriptors: [{key: path, rate_limit: {unit: day, requests_per_unit: 1}}]}
  - {key: route, descriptors: [{key: path, rate_limit: {unit: hour, requests_per_unit: 1}}]}
  - {key: route, exempt: true}
