domain: d
timezone: Europe/Berln
descriptors:
  - {key: a, rate_limit: 5}
  - {key: b, rate_limit: 5/minite}
  - {key: c, rate_limit: 5/500ms}
  - {key: d, rate_limit: 5/M}
  - {key: e, rate_limit: 5/11y}
  - {key: f, rate_limit: 5/0s}
  - {key: g, rate_limit: 0.5/s}
  - key: h
    rate_limit: 1,000/day
  - {key: i, rate_limit: {rate: 5/minute, unit: hour}}
  - {key: j, rate_limit: {rate: 5/minute, unlimited: true}}
  - {key: k, rate_limit: {name: unfinished}}
  - {key: l, rate_limits: [5/minute, 6/60s]}
  - {key: m, rate: 5/minute}
  - {key: n, rate_limit: 5/minute, shadow: true}
  - {key: o, rate_limit: {rate: 5/minute, shadow: true}, guards: {budget: 10000}}
  - {key: p, rate_limit: {rate: 5/day, timezone: Asia/Tokyo}}
  - {key: q, rate_limit: 5/day, timezone: Asia/Tokyo}
  - {key: r, rate_limit: 5/60}
