domain: shop
descriptors:
  - {key: api_key, rate_limit: {unit: hour, requests_per_unit: 100}}
