domain: edge
descriptors:
  - {key: a, rate_limit: {unit: second, requests_per_unit: 0.5}}
  - {key: b, rate_limit: {unit: second, requests_per_unit: -1}}
  - {key: c, rate_limit: {unit: second, requests_per_unit: 10/min}}
  - {key: d, rate_limit: {unit: second, requests_per_unit: 1e3}}
  - {key: e, rate_limit: {unit: second, requests_per_unit: "1,000"}}
  - {key: f, rate_limit: {unit: second, requests_per_unit: 9007199254740993}}
  - {key: g, rate_limit: {unit: second, requests_per_unit: 089}}
  - {key: h, rate_limit: {unit: second, requests_per_unit: 1, unit_multiplier: 0}}
  - {key: i, rate_limit: {unit: year, requests_per_unit: 1, unit_multiplier: 11}}
  - {key: j, rate_limit: {unit: second, requests_per_unit: 1, burst: 5}}
  - {key: k, rate_limit: {requests_per_unit: 1}}
  - {key: l, rate_limit: 10/min}
