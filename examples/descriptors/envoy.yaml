# Hand-written descriptors, for a cost that only the response tells. The application reports it in x-tokens-used.
#   rls check --strict --envoy envoy.yaml limits.yaml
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
            - {name: app, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: app, timeout: 120s}}]}
          http_filters:
          # A descriptor cannot read a response header, but it can read metadata.
          - name: usage
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
              response_rules:
              - {header: x-tokens-used, on_header_present: {metadata_namespace: usage, key: tokens, type: NUMBER}}
          - name: envoy.filters.http.ratelimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: tokens
              rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls}}, transport_api_version: V3}
              timeout: 0.5s
              failure_mode_deny: true
              status_on_error: {code: ServiceUnavailable}
              rate_limits:
              # Before the request: is anything left? This spends nothing.
              - hits_addend: {number: 0}
                actions: &budget
                - generic_key: {descriptor_key: budget, descriptor_value: chat}
                - request_headers: {descriptor_key: api_key, header_name: x-api-key, skip_if_absent: true}
              # After it: spend what it used.
              - apply_on_stream_done: true
                hits_addend: {format: "%DYNAMIC_METADATA(usage:tokens)%"}
                actions: *budget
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
