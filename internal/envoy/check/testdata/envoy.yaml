# The smallest Envoy that applies limits.yaml. The tests replace parts of it, such as the comments in upper case.
static_resources:
  listeners:
  - address: {socket_address: {address: 127.0.0.1, port_value: 10000}}
    filter_chains:
    - filters:
      # NETWORK_FILTERS
      - name: manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: edge
          use_remote_address: true
          # MANAGER
          http_filters:
          # BEFORE_LIMIT
          - name: limit
            # FILTER_ITEM
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: shop
              timeout: 60s
              failure_mode_deny: true
              rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls}}}
              # FILTER_CONFIG
          # AFTER_LIMIT
          - {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}
          route_config:
            # TABLE
            virtual_hosts:
            - name: app
              domains: ["*"]
              # HOST
              routes:
              # EARLIER_ROUTES
              - match: {prefix: /}
                # ROUTE
                route: {cluster: app, rate_limits: [actions: [generic_key: {descriptor_key: plan, descriptor_value: free}]]}
  clusters:
  - name: rls
    load_assignment: {cluster_name: rls, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}]]}
    http2_protocol_options: {}
  - name: app
    load_assignment: {cluster_name: app, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9000}}}]]}
# BOOTSTRAP
