resources:
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  name: edge
  address: {socket_address: {address: 127.0.0.1, port_value: 10000}}
  default_filter_chain:
    filters:
    - name: manager
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        stat_prefix: edge
        rds: {route_config_name: public, config_source: {path_config_source: {path: /etc/envoy/rds.yaml}}}
        http_filters:
        - name: limit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: shop
            failure_mode_deny: true
            rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls}}}
        - {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}
