# Tests for limits.yaml. Run them with:  rls test config
# Each starts on empty counters. The clock is virtual, and moves only at a wait.
tests:
  - name: the sixth login in a minute waits for the first to age out
    steps:
      - call: route=login remote_address=192.0.2.1
      - wait: 20s
      - {call: route=login remote_address=192.0.2.1, times: 4, remaining: 0}
      - {call: route=login remote_address=192.0.2.1, expect: denied, retry_after: 40}
      - wait: 40s
      - {call: route=login remote_address=192.0.2.1, remaining: 0}

  - name: an account is limited from any address, and a denial costs the address nothing
    steps:
      - {call: route=login account=someone@example.com, times: 5}
      - call: [route=login remote_address=192.0.2.2, route=login account=SOMEONE@example.com]
        expect: denied
        denied_by: route=login,account
      - {call: route=login remote_address=192.0.2.2, remaining: 4}

  - name: a login whose body is uncertain is refused
    steps:
      - {call: route=login account=unreadable, expect: denied}

  - name: a wallet has five applications in any 24 hours, however it is spelled
    steps:
      - {call: route=submitApplication wallet=0xabcdef0123456789abcdef0123456789abcdef01, times: 5}
      - wait: 23h59m
      - {call: route=submitApplication wallet=0xABCDEF0123456789ABCDEF0123456789ABCDEF01, expect: denied, retry_after: 60}
      - wait: 1m
      - {call: route=submitApplication wallet=0xABCDEF0123456789ABCDEF0123456789ABCDEF01, times: 5}

  - name: an admin's 90 operations in a row pass
    steps:
      - {call: route=transitionApplication wallet=0x00000000000000000000000000000000000000ad, times: 90, remaining: 30}

  - name: a query or another spelling of a path gives no fresh counter
    steps:
      - {call: route=api remote_address=192.0.2.1 path=/api/items, times: 10}
      - {call: "route=api remote_address=192.0.2.1 path=/API//items/?page=2", expect: denied}
      - call: route=api remote_address=192.0.2.1 path=/api/orders

  - name: mail that the auth server refused does not count, and mail that timed out does
    steps:
      - call: &mail [sends_mail=true remote_address=2001:db8::1, sends_mail=true recipient_hash=someone@example.com]
      - release: 422
      - call: *mail
      - {release: 504, details: response_timeout}
      - {call: *mail, expect: denied, retry_after: 60}
      - {call: sends_mail=true remote_address=2001:db8::2, remaining: 3} # the same /64
