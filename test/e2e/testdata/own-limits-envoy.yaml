# An Envoy that has its own rate limit filter and descriptors, with places for the output of rls envoy --format filters.
static_resources:
  listeners:
  - address: {socket_address: {address: 0.0.0.0, port_value: 10000}}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: edge
          use_remote_address: true
          route_config:
            virtual_hosts:
            - name: app
              domains: ["*"]
              rate_limits: [actions: [generic_key: {descriptor_key: own, descriptor_value: host}]]
              routes:
              - match: {prefix: /releases}
                route:
                  cluster: app
                  rate_limits:
                  - actions: [generic_key: {descriptor_key: own, descriptor_value: releases}]
                  - apply_on_stream_done: true
                    actions:
                    - metadata: {descriptor_key: release_token, metadata_key: {key: envoy.filters.http.ratelimit, path: [key: release_token]}}
                    - extension: {name: expr, typed_config: {"@type": &expr type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor, descriptor_key: status, text: response.code}}
                    - extension: {name: expr, typed_config: {"@type": *expr, descriptor_key: details, text: response.code_details}}
              - match: {prefix: /keeps}
                route:
                  cluster: app
                  rate_limits: [actions: [generic_key: {descriptor_key: own, descriptor_value: keeps}]]
              - match: {prefix: /}
                route: {cluster: app}
          http_filters:
          # OWN FILTER FIRST
          # BEGIN http_filters
          # END http_filters
          # OWN FILTER LAST
          - name: envoy.filters.http.router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
  - name: app
    load_assignment: {cluster_name: app, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9000}}}]]}
  - name: rls
    load_assignment: {cluster_name: rls, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}]]}
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
  # BEGIN clusters
  # END clusters
