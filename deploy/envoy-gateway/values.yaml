# Values for Envoy Gateway's own chart, which then runs rls as its rate limit service. If global rate
# limits are on already, the image is the only change. Without Helm, put the same fields in the
# EnvoyGateway resource of the ConfigMap envoy-gateway-config, and restart Envoy Gateway.
config:
  envoyGateway:
    provider:
      type: Kubernetes
      kubernetes:
        rateLimitDeployment:
          container:
            image: rls:dev # the image that you built from deploy/Dockerfile
            # By default, windows slide and a 429 has Retry-After, even under xRateLimitHeaders: Off.
            # For calendar windows and no Retry-After, as in envoyproxy/ratelimit, add:
            # env:
            #   - {name: RLS_ALGORITHM, value: fixed}
            #   - {name: RLS_RETRY_AFTER, value: "false"}
    rateLimit:
      backend:
        type: Redis
        redis:
          url: redis.redis-system.svc.cluster.local:6379
