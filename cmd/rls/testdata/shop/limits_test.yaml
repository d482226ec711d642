tests:
  - name: a monthly quota comes back on the first
    start: 2027-01-31T23:00:00Z
    steps:
      - {call: account=a@example.com, times: 1000, remaining: 0}
      - {call: {account: " A@example.com"}, expect: denied, retry_after: 3600}
      - wait: 1h
      - {call: account=a@example.com, cost: 10, remaining: 990}
      - {call: account=a@example.com, own_cost: 4, refund: true, remaining: 994}
      - {call: acount=a@example.com, expect: unmatched}
  - name: too many
    steps:
      - {call: remote_address=198.51.100.1 path=/login, times: 7}
  - name: a typo
    steps:
      - call: remote_address=198.51.100.1 pth=/login
  - name: a wrong wait
    steps:
      - {call: api_key=k, cost: 100}
      - wait: 10m
      - {call: api_key=k, expect: denied, retry_after: 60}
  - name: not denied
    steps:
      - {call: api_key=k, expect: denied}
  - name: nothing to release
    steps:
      - release: 500
