domain: edge
keys: {path: path}
descriptors:
  - key: second_limit
    rate_limit: {unit: second, requests_per_unit: 1}
    rate_limit: {unit: day, requests_per_unit: 9}
  - key: missing_dash
    rate_limit: {unit: second, requests_per_unit: 1}
    key: next
  - key: too_little_indent
    rate_limit:
    unit: minute
    requests_per_unit: 5
  - key: too_much_indent
    rate_limit:
      unit: minute
      requests_per_unit: 5
      descriptors: [{key: below, rate_limit: {unit: day, requests_per_unit: 1}}]
  - {key: path, value: /API/*, rate_limit: &limit {unit: day, requests_per_unit: 0}}
  - {key: remote_address, value: 192.0.2.0/33, rate_limit: *limit}
  - {key: remote_address, value: "192.0.2.1, 192.0.2.2", rate_limit: *limit}
  - {key: remote_address, value: "2001:db8:::1", rate_limit: *limit}
  - {key: route, value: login , rate_limit: *limit}
  - {key: release_token, rate_limit: *limit}
  - {key: nested, descriptors: [{key: release_token, rate_limit: *limit}]}
  - key: replaces_its_neighbour
    rate_limits:
      - {unit: second, requests_per_unit: 1, name: burst}
      - {unit: day, requests_per_unit: 9, replaces: [{name: burst}]}
  - {key: two_in_one, rate_limit: {unit: second, requests_per_unit: 1, unit: day, requests_per_unit: 9}}
  - {key: path, value: "/search?q=*", rate_limit: *limit}
  - {key: path, value: /files/*/, rate_limit: *limit}
rate_limit: *limit
---
domain: one
descriptors: [{key: a, rate_limit: {unit: day, requests_per_unit: 1}}]
domain: another
descriptors: [{key: b, rate_limit: {unit: day, requests_per_unit: 1}}]
