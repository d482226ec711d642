# The limits for deploy/envoy.yaml. Edits apply within two seconds, and a bad one changes nothing.
# After an edit:  rls check --envoy deploy/envoy.yaml config/limits.yaml && rls test config
domain: edge
response_headers: true # RateLimit-Limit, -Remaining and -Reset on every answer

keys: # where each value comes from, and how it is read; remote_address is the client's address already
  wallet: {type: wallet, from: claim.wallet}
  user: {from: claim.sub}
  account: {type: email, from: body.email}
  recipient_hash: {type: email, from: body.email, optional: true}
  path: {type: path, from: path}

descriptors:
  # 1. A members' site. Before sign-in it counts by address, and after it by verified wallet.
  - key: route
    value: nonce
    requests: [GET /api/auth/nonce/*]
    descriptors:
      - {key: remote_address, rate_limit: 30/minute}
  - key: route
    value: verify
    requests: [POST /api/auth/verify/*]
    descriptors:
      - {key: remote_address, rate_limit: 10/minute}
  - key: route
    value: submitApplication
    requests: [POST /api/actions/submitApplication/*]
    descriptors:
      - {key: wallet, rate_limit: 5/day}
  - key: route
    value: checkin
    requests: [POST /api/actions/checkin/*]
    descriptors:
      - {key: wallet, rate_limit: 20/day}
  - key: route
    value: transitionApplication
    requests: [POST /api/actions/transitionApplication/*]
    descriptors:
      - {key: wallet, rate_limit: 120/hour}

  # 2. An API.
  - key: route
    value: login
    requests: [POST /api/login/*]
    descriptors:
      - {key: remote_address, rate_limit: 5/minute}
      - {key: account, rate_limit: 5/minute}
      - {key: account, value: unreadable, rate_limit: 0/minute} # a body that decoders might read differently
  - key: route
    value: ai
    requests: [POST /api/ai/*]
    descriptors:
      - {key: user, rate_limit: 20/hour}
  - key: route
    value: api
    requests: [/api/*] # the rest of /api, because the patterns above are more specific
    descriptors:
      - key: remote_address
        rate_limit: 300/minute # on all paths together
        descriptors:
          - {key: path, rate_limit: 10/60s}

  # 3. An e-mail budget in front of Supabase Auth, which sends all mail from one bucket.
  - key: sends_mail
    value: "true"
    requests:
      - {match: POST /auth/v1/signup/*, if: recipient_hash} # drop it if confirmations are off
      - {match: POST /auth/v1/recover/*, if: recipient_hash}
      - {match: POST /auth/v1/otp/*, if: recipient_hash}
      - {match: POST /auth/v1/magiclink/*, if: recipient_hash}
      - {match: PUT /auth/v1/user/*, if: recipient_hash, release: false}
      - POST /auth/v1/resend/*
      - GET /auth/v1/reauthenticate/*
    release_on: [4xx] # the auth server said no, so no mail went out
    deny_response:
      headers: {content-type: application/json}
      body: '{"code":429,"error_code":"over_email_send_rate_limit","msg":"Try again in ${retry_after} seconds"}'
    descriptors:
      - key: remote_address
        rate_limit: 5/hour
        guards: {budget: 100, min_clients: 10} # this file is refused if fewer clients could empty the bucket
      - {key: recipient_hash, rate_limit: 1/60s}
      - {key: recipient_hash, value: unreadable, rate_limit: 1/60s}
