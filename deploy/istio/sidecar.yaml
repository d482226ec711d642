# One limit for all callers of the workload orders, in its sidecars, with the chart installed as rls in the
# namespace rls.
#
# First add the workload's namespace to the chart's networkPolicy.callerNamespaces. Otherwise the sidecars'
# calls are blocked, and they answer every request with 503.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: rls-orders, namespace: shop}
spec:
  workloadSelector:
    labels: {app: orders}
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: SIDECAR_INBOUND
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
            domain: orders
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
      match: {context: SIDECAR_INBOUND}
      patch:
        operation: MERGE
        value:
          rate_limits:
          - actions: [generic_key: {descriptor_key: service, descriptor_value: orders}]
