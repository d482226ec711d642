# Tests for limits.yaml. Run them with:  rls test
# Each starts on empty counters. The clock is virtual, and moves only at a wait.
tests:
  - name: the sixth login in a minute has to wait
    steps:
      - {request: POST /login, times: 5}
      - {request: POST /login, expect: denied, retry_after: 60}
      - wait: 1m
      - {request: POST /login}

  - name: each address has its own allowance
    steps:
      - {request: POST /login, address: 192.0.2.1, times: 5}
      - {request: POST /login, address: 192.0.2.2, remaining: 4}

  - name: logins do not use up the rest of the site
    steps:
      - {request: POST /login, times: 5}
      - {request: GET /, remaining: 599}
