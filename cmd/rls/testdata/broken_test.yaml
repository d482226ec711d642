config: shop/limits.yaml
tests:
  - name: mistakes
    start: tomorrow
    steps:
      - {call: api_key, expect: deny}
      - wait: 60
      - {cal: api_key=k}
      - {wait: 1s, times: 2}
