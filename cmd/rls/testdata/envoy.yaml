static_resources:
  listeners:
  - filter_chains:
    - filters:
      - typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          http_filters:
          - name: reader
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              grpc_service: {envoy_grpc: {cluster_name: rls}, initial_metadata: [{key: rls-fields, value: email}]}
              processing_mode: {request_body_mode: BUFFERED}
              failure_mode_allow: true
              metadata_options: {receiving_namespaces: {untyped: [rls]}}
          - name: ratelimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: shop
              rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls}}}
          route_config:
            virtual_hosts:
            - rate_limits:
              - actions: [request_headers: {header_name: X-Api-Key, descriptor_key: api_key}]
                hits_addend: {number: 2}
              - actions: [request_headers: {header_name: x-forwarded-for, descriptor_key: forwarded_for}]
              - actions: [generic_key: {descriptor_value: for another filter}]
                stage: 1
              routes:
              - match: {path: /login}
                route:
                  rate_limits:
                  - actions: [remote_address: {}, request_headers: {header_name: ":path", descriptor_key: path}]
                  - actions: [metadata: {descriptor_key: account, metadata_key: {key: rls, path: [key: email]}}]
                  - actions: [generic_key: {descriptor_key: path, descriptor_value: /login}, remote_address: {}]
                  - actions: [query_parameters: {query_parameter_name: key, descriptor_key: api_key, skip_if_absent: true}]
              - match: {prefix: /search}
                route: {rate_limits: [actions: [remote_address: {}, generic_key: {descriptor_key: path, descriptor_value: /search}]]}
              - match: {prefix: /v1}
                route: {}
              - match: {prefix: /v2}
                route: {}
                typed_per_filter_config:
                  ratelimit:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                    domain: shops
                    rate_limits: [actions: [remote_address: {}]]
                  local:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit
                    rate_limits: [actions: [generic_key: {descriptor_value: not for rls}]]
              - match: {prefix: /}
                route: {}
                typed_per_filter_config:
                  ratelimit:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                    rate_limits:
                    - {actions: [generic_key: {descriptor_key: api_key, descriptor_value: k}], hits_addend: {number: 0}}
                    - {actions: [generic_key: {descriptor_key: api_key, descriptor_value: k}], hits_addend: {number: 5}}
                    - {actions: [generic_key: {descriptor_key: api_key, descriptor_value: k}], hits_addend: {number: 5}, apply_on_stream_done: true}
  clusters:
  - name: rls
    http2_protocol_options: {}
    load_assignment: {endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}]]}
