domain: edge
descriptors:
  - {key: quoted, value: "", exempt: true}
  - key: bare
    value:
    exempt: true
  - {key: spaces, value: " ", exempt: true}
  - {key: expression, value_regex: "", exempt: true}
  - key: above
    value: ""
    descriptors: [{key: path, value: /health, exempt: true}]
  - {key: vip, value: "", rate_limit: {unlimited: true, replaces: [{name: everybody}]}}
  - {key: generated, value: "", rate_limit: {unit: day, requests_per_unit: 1, name: everybody}}
  - {key: meant, exempt: true}
