name: generated
domain: edge
keys: {path: path, wallet: wallet, acount: email, only_in_overrides: email}
descriptors:
  - {key: a, rate_limit: {unit: day, requests_per_unit: 1, shadow_mode: true}}
  - {key: b, rate_limit: {unit: day}}
  - {key: c, rate_limit: {unit: day, requests_per_unit: 010}}
  - {key: d, rate_limit: {unlimited: true, requests_per_unit: 5, burst: 9}}
  - key: e
    key: e
    rate_limit: {unit: second, requests_per_unit: 1, name: x, name: y}
  - {key: path, value: /api/*}
  - {key: path, value: /api/*/login}
  - {key: remote_address, value: $IP_ADDRESS}
  - {key: route, value: log in}
  - {key: f, rate_limit: {unlimited: true, replaces: [{name: nobody}]}}
  - {key: g, value: "", rate_limit: {unit: day, requests_per_unit: 9, replaces: [{name: h}]}}
  - {key: h, rate_limit: {unit: day, requests_per_unit: 1, name: h}}
  - {key: wallet, value: 0xAB*}
  - {key: account}
  - key: unfinished
    rate_limit:
