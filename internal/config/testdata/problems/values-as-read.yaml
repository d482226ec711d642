domain: d
keys:
  token: {type: secret, from: header.authorization}
  scheme: {from: header.authorization}
  hook: {type: secret, from: param.id}
  wallet: {type: wallet, from: param.id}
descriptors:
  - key: route
    value: hooks
    requests: ["/hooks/{id}"]
    descriptors:
      - {key: token, value: ApiKey abc, rate_limit: 0/day}
      - {key: token, value: Bearer aBc, rate_limit: 0/day}
      - {key: scheme, value: "bearer *", rate_limit: 1/day}
      - {key: hook, value: aBc, rate_limit: 0/day}
      - {key: hook, value: def, rate_limit: 0/day}
      - {key: wallet, value: 9xQeWvG816, rate_limit: 0/day}
      - {key: wallet, value: "0xAB00000000000000000000000000000000000000", rate_limit: 0/day}
