domain: shop
descriptors:
  - {key: plan, value: free, rate_limit: {unit: minute, requests_per_unit: 5}}
