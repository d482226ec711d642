# Tests for limits.yaml. Run them with:  rls test config
# Each starts on empty counters. The clock is virtual, and moves only at a wait.
tests:
  - name: the sixth login in a minute waits for the first to age out
    steps:
      - {request: POST /api/login, body: '{"email":"a@example.com"}'}
      - wait: 20s
      - {request: POST /api/login, body: '{"email":"b@example.com"}', times: 4, remaining: 0}
      - {request: POST /api/login, body: '{"email":"c@example.com"}', expect: denied, retry_after: 40}
      - wait: 40s
      - {request: POST /api/login, body: '{"email":"c@example.com"}', remaining: 0}

  - name: an account is limited from any address, and a denial costs the address nothing
    steps:
      - {request: POST /api/login, address: 192.0.2.1, body: '{"email":"someone@example.com"}', times: 5}
      - request: POST /api/login
        address: 192.0.2.2
        body: '{"email":"SOMEONE@example.com"}'
        expect: denied
        denied_by: route=login,account
      - {call: route=login remote_address=192.0.2.2, remaining: 4}

  - name: a login whose body is uncertain is refused
    steps:
      - {request: POST /api/login, body: '{"email":"a@example.com","email":"b@example.com"}', expect: denied}

  - name: a wallet has five applications in any 24 hours, however it is spelled
    steps:
      - {request: POST /api/actions/submitApplication, claims: {wallet: "0xabcdef0123456789abcdef0123456789abcdef01"}, times: 5}
      - wait: 23h59m
      - {call: route=submitApplication wallet=0xABCDEF0123456789ABCDEF0123456789ABCDEF01, expect: denied, retry_after: 60}
      - wait: 1m
      - {call: route=submitApplication wallet=0xABCDEF0123456789ABCDEF0123456789ABCDEF01, times: 5}

  - name: an admin's 90 operations in a row pass
    steps:
      - request: POST /api/actions/transitionApplication
        claims: {wallet: "0x00000000000000000000000000000000000000ad"}
        times: 90
        remaining: 30

  - name: a query or another spelling of a path gives no fresh counter
    steps:
      - {request: GET /api/items, times: 10}
      - {request: "GET /API//items/?page=2", expect: denied}
      - request: GET /api/orders

  - name: a sign-up that Auth refused does not count, and one whose mail may have gone out does
    steps:
      - &sign_up {request: POST /auth/v1/signup, address: "2001:db8::1", body: '{"email":"someone@example.com"}'}
      - release: 422
      - *sign_up
      - release: 500
      - {request: POST /auth/v1/recover, body: '{"email":"someone@example.com"}', expect: denied, retry_after: 60}
      - {call: sends_mail=true remote_address=2001:db8::2, remaining: 3} # the same /64

  - name: a change of address counts, and a change of password does not
    steps:
      - {request: PUT /auth/v1/user, body: '{"email":"new@example.com"}'}
      - {request: PUT /auth/v1/user, body: '{"email":"new@example.com"}', expect: denied}
      - {request: PUT /auth/v1/user, body: '{"password":"a new one"}', expect: unmatched}

  - name: a resend counts as mail even with no address in it
    steps:
      - {request: POST /auth/v1/resend, address: 192.0.2.1, body: '{"type":"email_change","phone":"15550100"}'}
      - {call: sends_mail=true remote_address=192.0.2.1, remaining: 3}

  - name: a phone gets one SMS a minute, however its number is written
    steps:
      - {request: POST /auth/v1/otp, address: 192.0.2.1, body: '{"phone":"+1 555 0100"}'}
      - release: 422
      - request: POST /auth/v1/otp
        address: 192.0.2.2
        body: '{"phone":"15550100"}'
        expect: denied
        denied_by: sends_sms=true,phone
