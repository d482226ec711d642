tests:
  - name: an account has two logins a minute, from any address and in any format
    steps:
      - {request: POST /login, body: {email: a@example.com}, remaining: 1}
      - request: POST https://example.com/Login/
        address: 192.0.2.9
        headers: {content-type: application/x-www-form-urlencoded}
        body: email=A%40example.com
        remaining: 0
      - {call: route=login account=a@example.com, expect: denied}
      - {request: POST /login, body: "{", expect: denied, denied_by: account=unreadable}
      - {request: GET /login, expect: unmatched}
  - name: a day in Berlin has 25 hours in October, and a new plan keeps the usage
    start: 2027-10-30T22:00:00Z
    steps:
      - {request: /v1/a, claims: {org: 7}, times: 3}
      - {request: /v1/a, claims: {org: 7}, expect: denied, denied_by: daily, retry_after: 90000}
      - {request: /v1/a, claims: {org: 7}, headers: {x-plan: pro}, remaining: 1}
      - {request: /v1/a, claims: {org: 7}, headers: {x-plan: [free, pro]}, expect: denied, denied_by: plan=unreadable}
  - name: a request that reaches no rule
    steps:
      - request: POST /items/1/buy
  - name: records, bans and penalties
    steps:
      - {set: tenant=7, limit: {daily: 4}, for: 1h}
      - {request: /v1/a, claims: {org: 7}, remaining: 3}
      - {ban: remote_address=192.0.2.0/24, for: 10m}
      - {request: /anything, expect: denied, denied_by: ban, retry_after: 600}
      - {set: remote_address=192.0.2.2, exempt: true}
      - {request: /v1/a, claims: {org: 7}, address: 192.0.2.2, times: 9}
      - unban: remote_address=192.0.2.0/24
      - {request: /anything, expect: unmatched}
  - name: a mistake in a record
    steps:
      - {set: tenant=7, limit: dayly=4}
