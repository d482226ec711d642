domain: edge
timezone: Asia/Tokyo
keys:
  tenant: {from: header.x-tenant}
  account: {type: email, from: body.email}
  plan: {from: record, default: free, counted: false}
descriptors:
  - {key: remote_address, value: 198.18.0.0/15, exempt: true}
  - key: tenant
    requests: [/v1/*]
    rate_limit: 50/hour
    descriptors:
      - {key: plan, value: free, rate_limit: {name: monthly, rate: 1000/month, algorithm: fixed}}
      - {key: plan, value: pro, rate_limit: {name: monthly, rate: 100000/month, algorithm: fixed}}
  - key: route
    value: login
    requests: [POST /login]
    descriptors:
      - {key: remote_address, rate_limit: 5/minute}
      - {key: account, rate_limit: 5/minute}
