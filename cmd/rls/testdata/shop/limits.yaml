domain: shop
keys: {account: email}
descriptors:
  - key: remote_address
    descriptors:
      - {key: path, value: /login, rate_limit: {unit: minute, requests_per_unit: 5}}
      - {key: path, value: /search, rate_limit: {unit: second, requests_per_unit: 10}}
  - key: remote_address
    value: 192.0.2.0/24
    descriptors:
      - {key: path, value: /login, rate_limit: {unit: minute, requests_per_unit: 50}}
  - key: account
    algorithm: fixed
    release_on: [5xx]
    deny_response: {body: "Come back in ${retry_after} s", headers: {x-quota: spent}}
    rate_limits: [{unit: month, requests_per_unit: 1000}, {unit: second, requests_per_unit: 2000}]
  - key: api_key
    rate_limit: {unit: hour, requests_per_unit: 100}
  - key: forwarded_for
    rate_limit: {unit: hour, requests_per_unit: 100}
  - key: partner
    rate_limit: {unit: hour, requests_per_unit: 100}
