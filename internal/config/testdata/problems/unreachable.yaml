domain: d
keys:
  account: {from: body.email, optional: true}
  id: {from: param.id}
  method: {from: method}
  tenant: {from: claim.org}
  plan: {from: claim.plan, default: fre}
descriptors:
  - key: route
    value: login
    requests: [POST /login, "GET /users/{name}", "GET /users/{other}"]
    descriptors:
      - {key: acount, rate_limit: 1/day}
      - {key: device, rate_limit: 1/day}
      - {key: id, rate_limit: 1/day}
      - {key: method, value: post, rate_limit: 1/day}
      - {key: account, value: none, rate_limit: 1/day}
      - {key: plan, value: free, rate_limit: 1/day}
      - {key: step, value: code, requests: [/code], rate_limit: 1/day}
  - {key: route, value: again, requests: [post /Login/], rate_limit: 1/day}
  - {key: route, value: health, requests: [/health]}
  - {key: group, requests: [/a], rate_limit: 1/day}
  - {key: tenant, requests: [/v1/*], rate_limit: 1/day}
  - {key: tenant, value: big, rate_limit: 9/day}
  - {key: tenant, value: small, requests: [/v1/search], rate_limit: 1/day}
  - {key: account, value: ops@example.com, exempt: true}
