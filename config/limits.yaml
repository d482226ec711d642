# The limits for deploy/envoy.yaml. Edits apply within two seconds, and a bad one changes nothing.
# After an edit:  rls check --envoy deploy/envoy.yaml config/limits.yaml && rls test config
domain: edge
response_headers: true # RateLimit-Limit, -Remaining and -Reset on every answer

keys: # where each value comes from, and how it is read; remote_address is the client's address already
  wallet: {type: wallet, from: claim.wallet}
  user: {from: claim.sub}
  account: {type: email, from: body.email}
  recipient_hash: {type: email, from: body.email, optional: true}
  phone: {type: phone, from: body.phone, optional: true}
  # new_password: {type: secret, from: body.password} # for the notification mails of part 3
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

  # 3. Supabase Auth, which sends all mail from one bucket and all SMS from another. See docs/email.md.
  - key: sends_mail
    value: "true"
    requests:
      - {match: POST /auth/v1/signup, if: recipient_hash} # drop it if confirmations are off
      - {match: POST /auth/v1/recover, if: recipient_hash}
      - {match: POST /auth/v1/otp, if: recipient_hash}
      - {match: POST /auth/v1/magiclink, if: recipient_hash}
      # Auth can answer these with a 4xx after it has spent from a bucket, so they keep their slots.
      - {match: PUT /auth/v1/user, if: recipient_hash, release: false}
      - {match: POST /auth/v1/resend, release: false} # it can send mail to a user whom it finds by phone
      - {match: GET /auth/v1/reauthenticate, release: false}
      # If Auth's notification mails are on, write if: [recipient_hash, new_password] for PUT /user, and add these:
      # - {match: POST /auth/v1/factors, release: false}
      # - {match: "DELETE /auth/v1/factors/{id}", release: false}
      # - {match: "DELETE /auth/v1/user/identities/{id}", release: false}
    release_on: [401, 403, 422, 429] # a 400 or a 5xx can come after Auth has spent from the bucket
    deny_response:
      headers: {content-type: application/json}
      body: '{"code":429,"error_code":"over_email_send_rate_limit","msg":"Try again in ${retry_after} seconds"}'
    descriptors:
      - key: remote_address
        rate_limit: 5/hour
        # The budget is GOTRUE_RATE_LIMIT_EMAIL_SENT. This file is refused if fewer clients could empty it.
        guards: {budget: 30, min_clients: 6}
      - {key: recipient_hash, rate_limit: 1/60s}
      - {key: recipient_hash, value: unreadable, rate_limit: 1/60s}
  - key: sends_sms
    value: "true"
    requests:
      - {match: POST /auth/v1/signup, if: phone}
      - {match: POST /auth/v1/otp, if: phone}
      - {match: POST /auth/v1/resend, if: phone, release: false}
      - {match: PUT /auth/v1/user, if: phone, release: false}
      # Add this if phones are a second factor:
      # - {match: "POST /auth/v1/factors/{id}/challenge", release: false}
    release_on: [400, 401, 403, 429] # a 422 can be the SMS provider's refusal, after Auth has spent from the bucket
    deny_response:
      headers: {content-type: application/json}
      body: '{"code":429,"error_code":"over_sms_send_rate_limit","msg":"Try again in ${retry_after} seconds"}'
    descriptors:
      - {key: remote_address, rate_limit: 5/hour} # GOTRUE_RATE_LIMIT_SMS_SENT is 30 by default
      - {key: phone, rate_limit: 1/60s}
      - {key: phone, value: unreadable, rate_limit: 1/60s}
