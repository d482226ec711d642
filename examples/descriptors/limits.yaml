# A budget of model tokens for each API key. There are no requests here: envoy.yaml makes the descriptors.
domain: tokens
response_headers: true
keys: {api_key: secret}
descriptors:
  - key: budget
    value: chat
    rate_limit: 0/hour # a request with no key sends only this entry
    descriptors:
      - {key: api_key, rate_limit: 1000/hour}
