# The limits for deploy/envoy.yaml. Edits apply within two seconds, and a bad one changes nothing.
# After an edit:  rls check --envoy deploy/envoy.yaml config/limits.yaml && rls test config
domain: edge
response_headers: true # RateLimit-Limit, -Remaining and -Reset on every answer

keys: # all spellings of one thing share a counter; remote_address is of type ip already
  wallet: wallet
  account: email
  recipient_hash: email
  path: path

descriptors:
  # 1. A members' site. Before sign-in it counts by address, and after it by verified wallet.
  - key: route
    value: nonce
    descriptors:
      - key: remote_address
        rate_limit: {unit: minute, requests_per_unit: 30}
  - key: route
    value: verify
    descriptors:
      - key: remote_address
        rate_limit: {unit: minute, requests_per_unit: 10}
  - key: route
    value: submitApplication
    descriptors:
      - key: wallet
        rate_limit: {unit: day, requests_per_unit: 5}
  - key: route
    value: checkin
    descriptors:
      - key: wallet
        rate_limit: {unit: day, requests_per_unit: 20}
  - key: route
    value: transitionApplication
    descriptors:
      - key: wallet
        rate_limit: {unit: hour, requests_per_unit: 120}

  # 2. An API.
  - key: route
    value: login
    descriptors:
      - key: remote_address
        rate_limit: {unit: minute, requests_per_unit: 5}
      - key: account
        rate_limit: {unit: minute, requests_per_unit: 5}
      - key: account
        value: unreadable # a body that decoders might read differently is refused
        rate_limit: {unit: minute, requests_per_unit: 0}
  - key: route
    value: ai
    descriptors:
      - key: user
        rate_limit: {unit: hour, requests_per_unit: 20}
  - key: route
    value: api # the rest of /api/
    descriptors:
      - key: remote_address
        descriptors:
          - key: path
            rate_limit: {unit: second, unit_multiplier: 60, requests_per_unit: 10}

  # 3. An e-mail budget in front of Supabase Auth, which sends all mail from one bucket.
  - key: sends_mail
    release_on: [4xx, 5xx] # the auth server said no, so no mail went out
    deny_response:
      headers: {content-type: application/json}
      body: '{"code":429,"error_code":"over_email_send_rate_limit","msg":"Try again in ${retry_after} seconds"}'
    descriptors:
      - key: remote_address
        rate_limit: {unit: hour, requests_per_unit: 5}
        guards: {budget: 100, min_clients: 10} # this file is refused if fewer clients could empty the bucket
      - key: recipient_hash
        rate_limit: {unit: second, unit_multiplier: 60, requests_per_unit: 1}
