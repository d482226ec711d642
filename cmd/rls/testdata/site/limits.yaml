domain: site
timezone: Europe/Berlin
keys:
  account: {type: email, from: body.email}
  tenant: {from: claim.org}
  plan: {from: header.x-plan, default: free, counted: false}
  coupon: {from: query.coupon, optional: true}
descriptors:
  - {key: remote_address, value: 198.51.100.0/24, exempt: true}
  - key: route
    value: login
    requests: [{match: POST /login, release: false}]
    release_on: [2xx]
    descriptors:
      - {key: account, rate_limit: 2/minute}
  - key: route
    value: buy
    requests: ["POST /items/{id}/buy"]
    descriptors:
      - {key: coupon, rate_limit: 1/hour}
  - key: tenant
    requests: [/v1/*]
    descriptors:
      - {key: plan, value: free, rate_limits: [10/second, {name: daily, rate: 3/day, algorithm: fixed}]}
      - {key: plan, value: pro, rate_limits: [{rate: 5/day, algorithm: fixed}, {rate: 4/day, shadow: true}]}
