# Written by rls envoy, for Envoy 1.38 or later. Write it again when the limits use a new header or claim.
# Put the filters before the router, and after any CORS or JWT filter of yours. Add the clusters to yours.
# The listener needs use_remote_address: true, or clients choose their own address.
http_filters:
# Asks rls about every request. The routes and the rules are in the limit file.
- name: rls.limits
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
    domain: plain
    rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls_decisions}}, transport_api_version: V3}
    timeout: 0.5s
    failure_mode_deny: true # with rls or Redis down: 503, and the application is not called
    status_on_error: {code: ServiceUnavailable}
    rate_limits:
    - actions:
      - generic_key: {descriptor_key: rls_request, descriptor_value: address}
      - request_headers: {descriptor_key: method, header_name: ":method", skip_if_absent: true}
      - request_headers: {descriptor_key: host, header_name: ":authority", skip_if_absent: true}
      - request_headers: {descriptor_key: path, header_name: ":path", skip_if_absent: true}
      - remote_address: {}
    - apply_on_stream_done: true # tells rls how the request ended, if its rule has release_on
      actions:
      - metadata: {descriptor_key: release_token, metadata_key: {key: envoy.filters.http.ratelimit, path: [{key: rls_release_token}]}}
      - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
          descriptor_key: status, skip_if_error: true, text: response.code}}
      - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
          descriptor_key: details, skip_if_error: true, text: response.code_details}}
clusters:
- name: rls_decisions
  load_assignment: {cluster_name: rls_decisions, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 8081}}}}]}]}
  circuit_breakers: {thresholds: [{max_requests: 16384, max_pending_requests: 16384}]}
  typed_extension_protocol_options:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      explicit_http_config: {http2_protocol_options: {}}
