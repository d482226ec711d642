domain: shop
keys:
  api_key: {from: header.x-api-key}
  session: {from: cookie.sid}
  tenant: {from: claim.org.id}
  account: {from: body.email}
descriptors:
  - {key: api_key, requests: [/api/*], rate_limit: 5/minute}
  - {key: session, requests: [/app/*], rate_limit: 5/minute}
  - {key: tenant, requests: [/api/*], rate_limit: 5/minute}
  - {key: account, requests: [POST /login], rate_limit: 5/minute, release_on: [2xx]}
---
domain: plain
descriptors:
  - {key: remote_address, requests: [/*], rate_limit: 5/minute}
---
domain: by-hand
descriptors:
  - {key: remote_address, rate_limit: 5/minute}
