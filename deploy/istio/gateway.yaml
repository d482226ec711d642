# Limits by client address at an Istio ingress gateway, with the chart installed as rls in the namespace rls.
# Behind a load balancer that adds to X-Forwarded-For, set the gateway's numTrustedProxies to 1.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: rls-gateway, namespace: istio-system}
spec:
  workloadSelector:
    labels: {istio: ingressgateway}
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: {name: envoy.filters.http.router}
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ratelimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: gateway
            timeout: 0.5s
            failure_mode_deny: true
            status_on_error: {code: ServiceUnavailable}
            rate_limit_service:
              transport_api_version: V3
              grpc_service:
                envoy_grpc:
                  cluster_name: outbound|8081||rls.rls.svc.cluster.local
                  authority: rls.rls.svc.cluster.local
    - applyTo: VIRTUAL_HOST
      match: {context: GATEWAY}
      patch:
        operation: MERGE
        value:
          rate_limits:
          - actions: [remote_address: {}]
          - actions: [remote_address: {}, request_headers: {header_name: ":path", descriptor_key: path}]
