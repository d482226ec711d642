# Your limits. A saved edit applies within two seconds, and a bad one changes nothing.
# After an edit:  rls check --envoy deploy/envoy.yaml && rls test
domain: edge
response_headers: true # RateLimit-Limit, -Remaining and -Reset on every answer

# remote_address is the client's address. To count by something else, say here where it comes from.
# A new header or claim also needs:  rls envoy --upstream HOST:PORT > deploy/envoy.yaml
# keys:
#   account: {type: email, from: body.email}
#   api_key: {type: secret, from: header.x-api-key}

descriptors:
  # Of these routes, a request counts for the most specific one that it matches.
  - key: route
    value: login
    requests: [POST /login]
    descriptors:
      - {key: remote_address, rate_limit: 5/minute}

  - key: route
    value: other
    requests: [/*]
    descriptors:
      - {key: remote_address, rate_limit: 600/minute}
