domain: edge
descriptors:
  - {key: a, rate_limit: {unlimited: true, unit: day}}
  - {key: b, rate_limit: {name: b, replaces: [name: b, name: ""], unit: day, requests_per_unit: 1}}
  - {key: c, value: exact, share_threshold: true}
  - {key: d, value: x, value_regex: y}
  - {key: e, value_regex: "a)(b"}
  - {key: f, exempt: true, rate_limit: {unit: day, requests_per_unit: 1}}
  - {key: g, rate_limit: {unit: day, requests_per_unit: 1}, rate_limits: []}
  - {key: h, release_on: [4xx, 600, failure]}
  - key: i
    deny_response:
      headers: {"bad name": x, Retry-After: "1", x-line: "a\nb"}
      body: wait ${retryafter} seconds
