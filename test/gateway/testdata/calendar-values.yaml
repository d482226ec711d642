# With these variables, the headers of rls are those of envoyproxy/ratelimit, which ignores them.
config:
  envoyGateway:
    provider:
      kubernetes:
        rateLimitDeployment:
          container:
            env:
              - {name: RLS_ALGORITHM, value: fixed}
              - {name: RLS_RETRY_AFTER, value: "false"}
