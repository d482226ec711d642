# Envoy in front of an application and Supabase Auth. It needs Envoy 1.38 or later. The limits and their routes are
# in config/limits.yaml. Make it yours: the addresses at the end, CORS, the JWT provider and the routes that need it.
#
# The parts between BEGIN and END come from:  rls envoy --format filters --jwt-payload claims
# They change only if the limits use a new header or claim, and this says when:
#   rls check --envoy deploy/envoy.yaml config/limits.yaml
static_resources:
  listeners:
  - address: {socket_address: {address: 0.0.0.0, port_value: 10000}}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: edge
          # The client is the TCP peer, whatever X-Forwarded-For says. Behind one load balancer of yours, set 1.
          use_remote_address: true
          xff_num_trusted_hops: 0
          request_headers_timeout: 10s
          http2_protocol_options: {max_concurrent_streams: 100}
          # The limits do not need these. The routes below do, so that no spelling of a path escapes signing in.
          normalize_path: true
          merge_slashes: true
          path_with_escaped_slashes_action: REJECT_REQUEST
          access_log:
          - name: envoy.access_loggers.stdout
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                text_format_source:
                  inline_string: "%START_TIME% %DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT% %REQ(:METHOD)% %PATH(NQ)% %RESPONSE_CODE% %RESPONSE_CODE_DETAILS% denied_by=%DYNAMIC_METADATA(envoy.filters.http.ratelimit:denied_by)%\n"

          route_config:
            ignore_path_parameters_in_path_matching: true
            virtual_hosts:
            - name: app
              domains: ["*"]
              routes:
              # With two tokens, the application might read another one than Envoy verified.
              - match:
                  path_separated_prefix: /api
                  case_sensitive: false
                  headers:
                  - {name: authorization, string_match: {contains: "Bearer "}}
                  - {name: authorization, string_match: {safe_regex: {regex: 'Bearer [^\s,]+'}}, invert_match: true}
                direct_response: {status: 400}
              # These need a valid token.
              - match:
                  safe_regex: {regex: '(?i)/api/(ai|actions/(submitApplication|checkin|transitionApplication))(/\C*)?'}
                  headers: [{name: ":method", string_match: {exact: POST, ignore_case: true}}]
                typed_per_filter_config:
                  jwt: {"@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.PerRouteConfig, requirement_name: signed_in}
                route: {cluster: app}
              # Supabase Auth serves /signup, not /auth/v1/signup. Browsers call it from other origins.
              - match: {prefix: /auth/v1/, case_sensitive: false}
                typed_per_filter_config:
                  cors:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy
                    allow_origin_string_match: [{safe_regex: {regex: ".*"}}]
                    allow_methods: GET, POST, PUT, DELETE
                    allow_headers: "*" # Auth's own CORS refuses apikey, and applications add headers of their own
                    expose_headers: retry-after, ratelimit-limit, ratelimit-remaining, ratelimit-reset, x-supabase-api-version
                route: {cluster: auth, prefix_rewrite: /, timeout: 15s} # Auth gives up after 10 s
              - match: {prefix: /}
                route: {cluster: app}

          http_filters:
          # CORS comes first, so that a browser may read a 429 too.
          - name: cors
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors}
          - name: jwt
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
              providers:
                app:
                  issuer: rls-demo
                  remote_jwks: {http_uri: {uri: "http://app/.well-known/jwks.json", cluster: app, timeout: 2s}}
                  from_headers: [{name: authorization, value_prefix: " "}] # after Bearer, however that is spelt
                  forward: true
                  payload_in_metadata: claims
              requirement_map: {signed_in: {provider_name: app}}
              # On other routes a token is optional, and a valid one gives the limits its claims.
              rules: [{match: {prefix: /}, requires: {requires_any: {requirements: [{provider_name: app}, {allow_missing_or_failed: {}}]}}}]
          # BEGIN http_filters
          # Shows rls the headers of a request that may have a body. rls asks for the body only if a rule needs it.
          - name: rls.body_reader
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
              xds_matcher:
                matcher_list:
                  matchers:
                  - predicate:
                      single_predicate:
                        input: {name: method, typed_config: {"@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput, header_name: ":method"}}
                        value_match: {safe_regex: {google_re2: {}, regex: GET|HEAD|OPTIONS}}
                    on_match: {action: {name: skip, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter}}}
              extension_config:
                name: envoy.filters.http.ext_proc
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                  grpc_service: {envoy_grpc: {cluster_name: rls_body_reader}, initial_metadata: [{key: rls-domain, value: edge}]}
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
              domain: edge
              rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls_decisions}}, transport_api_version: V3}
              timeout: 0.5s
              failure_mode_deny: true # with rls or Redis down: 503, and the application is not called
              status_on_error: {code: ServiceUnavailable}
              rate_limits:
              - actions:
                - generic_key: {descriptor_key: rls_request, descriptor_value: "address body claim.sub claim.wallet"}
                - request_headers: {descriptor_key: method, header_name: ":method", skip_if_absent: true}
                - request_headers: {descriptor_key: host, header_name: ":authority", skip_if_absent: true}
                - request_headers: {descriptor_key: path, header_name: ":path", skip_if_absent: true}
                - remote_address: {}
                - metadata: {descriptor_key: body, metadata_key: {key: rls, path: [{key: rls_body}]}, skip_if_absent: true}
                # A verified claim, as text or else as a whole number.
                - metadata: {descriptor_key: claim.sub, metadata_key: {key: envoy.filters.http.jwt_authn, path: [{key: claims}, {key: sub}]}, skip_if_absent: true}
                - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
                    descriptor_key: claim.sub, skip_if_error: true, text: "metadata.filter_metadata['envoy.filters.http.jwt_authn']['claims']['sub']
                      == double(int(metadata.filter_metadata['envoy.filters.http.jwt_authn']['claims']['sub']))
                      ? int(metadata.filter_metadata['envoy.filters.http.jwt_authn']['claims']['sub']) : ''"}}
                # A verified claim, as text or else as a whole number.
                - metadata: {descriptor_key: claim.wallet, metadata_key: {key: envoy.filters.http.jwt_authn, path: [{key: claims}, {key: wallet}]}, skip_if_absent: true}
                - extension: {name: expr, typed_config: {"@type": type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor,
                    descriptor_key: claim.wallet, skip_if_error: true, text: "metadata.filter_metadata['envoy.filters.http.jwt_authn']['claims']['wallet']
                      == double(int(metadata.filter_metadata['envoy.filters.http.jwt_authn']['claims']['wallet']))
                      ? int(metadata.filter_metadata['envoy.filters.http.jwt_authn']['claims']['wallet']) : ''"}}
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
          # END http_filters
          - name: envoy.filters.http.router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}

  clusters: # for a host name in place of an address, add type: STRICT_DNS
  - name: app
    load_assignment: {cluster_name: app, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9000}}}]]}
  - name: auth
    load_assignment: {cluster_name: auth, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9999}}}]]}
  # BEGIN clusters
  - name: rls_decisions
    load_assignment: {cluster_name: rls_decisions, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 8081}}}}]}]}
    circuit_breakers: {thresholds: [{max_requests: 16384, max_pending_requests: 16384}]}
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
  # The same rls, in a cluster of its own, so that bodies that are slow to arrive cannot hold up decisions.
  - name: rls_body_reader
    load_assignment: {cluster_name: rls_body_reader, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: 8081}}}}]}]}
    circuit_breakers: {thresholds: [{max_requests: 16384, max_pending_requests: 16384}]}
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
        common_http_protocol_options: {max_stream_duration: 60s} # bounds only the bodies that rls asks for
  # END clusters
