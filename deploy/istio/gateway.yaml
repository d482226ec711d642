# Limits by client address at an Istio ingress gateway, with the chart installed as rls in the namespace rls.
#
# The gateway must see each client's address, or many clients share one limit:
# - Behind a network load balancer, set externalTrafficPolicy: Local on the gateway's Service. Otherwise
#   the gateway sees the addresses of nodes. One that does not keep the source address needs the PROXY protocol.
# - Behind a load balancer that adds to X-Forwarded-For, set the gateway's numTrustedProxies to 1.
#
# If the gateway is not in istio-system, put its namespace and its labels below, and add that namespace to the
# chart's networkPolicy.callerNamespaces. Otherwise its calls are blocked, and it answers every request with 503.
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
