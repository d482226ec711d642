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
    rateLimit:
      backend:
        type: Redis
        redis:
          url: redis.redis-system.svc.cluster.local:6379
