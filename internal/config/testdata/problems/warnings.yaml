name: generated
domain: edge
keys: {path: path}
descriptors:
  - {key: a, rate_limit: {unit: day, requests_per_unit: 1, shadow_mode: true}}
  - {key: b, rate_limit: {unit: day}}
  - {key: c, rate_limit: {unit: day, requests_per_unit: 010}}
  - {key: d, rate_limit: {unlimited: true, requests_per_unit: 5}}
  - key: e
    rate_limit: {unit: second, requests_per_unit: 1}
    rate_limit: {unit: day, requests_per_unit: 9}
  - {key: path, value: /API/*}
  - {key: remote_address, value: 192.0.2.0/33}
  - {key: route, value: login }
