domain: d
keys:
  a: {from: heder.x-key}
  b: {from: header}
  c: {from: "header.x key"}
  d: {from: "body.users[0]"}
  e: {from: query.e, optional: true, default: x}
  f: {optional: true}
  g: {type: text, from: path}
  h: header.x-key
  account: {from: body.email}
descriptors:
  - key: route
    value: r
    rate_limit: 1/day
    requests:
      - PSOT /a
      - GET,POST /a
      - api/login
      - login
      - https://example.com/a
      - "*.example.com/a"
      - /users/:id
      - /users/[id]
      - /files/*.png
      - /a/*/b
      - /a/{id}/{id}
      - /search?q=1
      - /a/../b
      - /a%2Fb
      - {match: /b, if: acount}
      - {path: /c}
      - {match: /d, rate_limit: 1/day}
  - {key: route, value: s, requests: [], rate_limit: 1/day}
  - {key: rls_request, rate_limit: 1/day}
  - {key: route, value: t, requests: ["/a/<int:id>", "/a/:user-id", "/a/:id.json", "/(login|signup)"], rate_limit: 1/day}
