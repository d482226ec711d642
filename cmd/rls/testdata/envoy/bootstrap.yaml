# Written by rls envoy, for Envoy 1.38 or later. Write it again when the limits use a new header or claim.
static_resources:
  listeners:
  - address: {socket_address: {address: "::", port_value: 8443, ipv4_compat: true}}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: edge
          use_remote_address: true
          xff_num_trusted_hops: 1 # the proxies of yours in front of Envoy that add to X-Forwarded-For
          request_headers_timeout: 10s
          http_protocol_options: {accept_http_10: true} # without this, ab and older versions of nginx get 426
          http2_protocol_options: {max_concurrent_streams: 100}
          upgrade_configs: [{upgrade_type: websocket}]
          access_log:
          - name: envoy.access_loggers.stdout
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                text_format_source:
                  inline_string: "%START_TIME% %DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT% %REQ(:METHOD)% %PATH(NQ)% %RESPONSE_CODE% %RESPONSE_CODE_DETAILS% denied_by=%DYNAMIC_METADATA(envoy.filters.http.ratelimit:denied_by)%\n"
          route_config:
            virtual_hosts:
            - name: app
              domains: ["*"]
              routes:
              - match: {prefix: /, headers: [{name: ":method", string_match: {safe_regex: {regex: GET|HEAD|OPTIONS}}}]} # no body to read
                route: {cluster: app, timeout: 0s}
                typed_per_filter_config: {rls.body_reader: {"@type": type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}}
              - match: {prefix: /}
                route: {cluster: app, timeout: 0s} # a stream may last, until it is silent for five minutes
          http_filters:
          # Verifies the token in Authorization, for its claims. It refuses nothing: a bad token only has no claims.
          - name: rls.jwt
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
              providers:
                rls:
                  issuer: "https://auth.example.com"
                  audiences: [web, api]
                  remote_jwks: {http_uri: {uri: "https://auth.example.com/jwks.json", cluster: rls_jwks, timeout: 5s}, async_fetch: {}}
                  from_headers: [{name: authorization, value_prefix: " "}] # after Bearer, however that is spelt
                  forward: true
                  payload_in_metadata: rls_claims
                  jwt_cache_config: {}
              rules: [{match: {prefix: /}, requires: {requires_any: {requirements: [{provider_name: rls}, {allow_missing_or_failed: {}}]}}}]
          # Shows rls the headers of a request that may have a body. rls asks for the body only if a rule needs it.
          - name: rls.body_reader
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              grpc_service: {envoy_grpc: {cluster_name: rls_body_reader}, initial_metadata: [{key: rls-domain, value: shop}]}
              processing_mode: {request_header_mode: SEND, response_header_mode: SKIP}
              allow_mode_override: true
              request_attributes: [source.address]
              forward_rules: {allowed_headers: {patterns: [{prefix: ":"}, {prefix: content-}, {exact: x-forwarded-for}, {exact: x-envoy-external-address}]}}
              metadata_options: {receiving_namespaces: {untyped: [rls]}}
              message_timeout: 0.5s
              status_on_error: {code: ServiceUnavailable}
          # Asks rls about every request. The routes and the rules are in the limit file.
          - name: rls.limits
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: shop
              rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls_decisions}}, transport_api_version: V3}
              timeout: 0.5s
              failure_mode_deny: true # with rls or Redis down: 503, and the application is not called
              status_on_error: {code: ServiceUnavailable}
              rate_limits:
              - actions:
                - generic_key: {descriptor_key: rls_request, descriptor_value: "address body claim.org.id header.cookie header.x-api-key"}
                - request_headers: {descriptor_key: method, header_name: ":method", skip_if_absent: true}
                - request_headers: {descriptor_key: host, header_name: ":authority", skip_if_absent: true}
                - request_headers: {descriptor_key: path, header_name: ":path", skip_if_absent: true}
                - remote_address: {}
                - metadata: {descriptor_key: body, metadata_key: {key: rls, path: [{key: rls_body}]}, skip_if_absent: true}
                # A verified claim, as text or else as a whole number.
                - metadata: {descriptor_key: claim.org.id, metadata_key: {key: envoy.filters.http.jwt_authn, path: [{key: rls_claims}, {key: org}, {key: id}]}, skip_if_absent: true}
                - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
                    descriptor_key: claim.org.id, skip_if_error: true, text: "metadata.filter_metadata['envoy.filters.http.jwt_authn']['rls_claims']['org']['id']
                      == double(int(metadata.filter_metadata['envoy.filters.http.jwt_authn']['rls_claims']['org']['id']))
                      ? int(metadata.filter_metadata['envoy.filters.http.jwt_authn']['rls_claims']['org']['id']) : ''"}}
                # A header's first value, and then all its values.
                - request_headers: {descriptor_key: header.cookie, header_name: cookie, skip_if_absent: true}
                - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
                    descriptor_key: headers.cookie, skip_if_error: true, text: "request.headers['cookie']"}}
                # A header's first value, and then all its values.
                - request_headers: {descriptor_key: header.x-api-key, header_name: x-api-key, skip_if_absent: true}
                - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
                    descriptor_key: headers.x-api-key, skip_if_error: true, text: "request.headers['x-api-key']"}}
                # With a second token, the application might read another one than Envoy did.
                - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
                    descriptor_key: several_tokens, skip_if_error: true, text: "!request.headers['authorization'].matches('^[^[:space:],]*( +[^[:space:],]+)?$')"}}
              - apply_on_stream_done: true # tells rls how the request ended, if its rule has release_on
                actions:
                - metadata: {descriptor_key: release_token, metadata_key: {key: envoy.filters.http.ratelimit, path: [{key: rls_release_token}]}}
                - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
                    descriptor_key: status, skip_if_error: true, text: response.code}}
                - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
                    descriptor_key: details, skip_if_error: true, text: response.code_details}}
          - name: envoy.filters.http.router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
  - name: app
    type: STRICT_DNS
    dns_lookup_family: V4_PREFERRED
    load_assignment: {cluster_name: app, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: app, port_value: 3000}}}}]}]}
  - name: rls_decisions
    load_assignment: {cluster_name: rls_decisions, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "::1", port_value: 8081}}}}]}]}
    circuit_breakers: {thresholds: [{max_requests: 16384, max_pending_requests: 16384}]}
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
  # The same rls, in a cluster of its own, so that bodies that are slow to arrive cannot hold up decisions.
  - name: rls_body_reader
    load_assignment: {cluster_name: rls_body_reader, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "::1", port_value: 8081}}}}]}]}
    circuit_breakers: {thresholds: [{max_requests: 16384, max_pending_requests: 16384}]}
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
        common_http_protocol_options: {max_stream_duration: 60s} # bounds only the bodies that rls asks for
  - name: rls_jwks
    type: STRICT_DNS
    dns_lookup_family: V4_PREFERRED
    load_assignment: {cluster_name: rls_jwks, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: auth.example.com, port_value: 443}}}}]}]}
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
        sni: auth.example.com
        common_tls_context:
          tls_params: {tls_maximum_protocol_version: TLSv1_3}
          validation_context:
            trusted_ca: {filename: "/etc/ssl/certs/ca-certificates.crt"}
            match_typed_subject_alt_names: [{san_type: DNS, matcher: {exact: auth.example.com}}]
