# Envoy in front of an application, with the limits of config/limits.yaml. It needs Envoy 1.38 or later.
# Make it yours: the addresses at the end, the JWT provider, and the routes. Then check the pair:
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
          # Limits hang on routes, so every spelling of a path must reach its route.
          normalize_path: true
          merge_slashes: true
          path_with_escaped_slashes_action: REJECT_REQUEST
          access_log:
          - name: envoy.access_loggers.stdout
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                text_format_source:
                  inline_string: "%START_TIME% %RESPONSE_CODE% %RESPONSE_CODE_DETAILS% denied_by=%DYNAMIC_METADATA(envoy.filters.http.ratelimit:denied_by)%\n"

          http_filters:
          - name: jwt # verifies the token on the routes that have *signed_in
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
              requirement_map: {signed_in: {provider_name: app}}
              providers:
                app:
                  issuer: rls-demo
                  remote_jwks: {http_uri: {uri: "http://app/.well-known/jwks.json", cluster: app, timeout: 2s}}
                  from_headers: [{name: authorization, value_prefix: "Bearer "}]
                  forward: true
                  payload_in_metadata: claims
          - name: body_reader # has rls read the body on the routes that have *read_email
            disabled: true
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              grpc_service: {envoy_grpc: {cluster_name: rls}}
              processing_mode: {request_header_mode: SEND, request_body_mode: BUFFERED, response_header_mode: SKIP}
              metadata_options: {receiving_namespaces: {untyped: [rls]}}
              message_timeout: 0.5s
              status_on_error: {code: ServiceUnavailable}
          - name: envoy.filters.http.ratelimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: edge
              rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls}}, transport_api_version: V3}
              timeout: 0.5s
              failure_mode_deny: true # with rls or Redis down: 503, and the application is not called
              status_on_error: {code: ServiceUnavailable}
          - name: envoy.filters.http.router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}

          route_config:
            ignore_path_parameters_in_path_matching: true
            virtual_hosts:
            - name: app
              domains: ["*"]
              routes:
              # What an application may read otherwise than Envoy: /x/..;/login, and two tokens in one header.
              - match: {prefix: /, headers: [{name: ":path", string_match: {safe_regex: {regex: '\C*/(\.|%2[eE]){1,2};\C*'}}}]}
                direct_response: {status: 400}
              - match:
                  path_separated_prefix: /api
                  case_sensitive: false
                  headers:
                  - {name: authorization, string_match: {contains: "Bearer "}}
                  - {name: authorization, string_match: {safe_regex: {regex: 'Bearer [^\s,]+'}}, invert_match: true}
                direct_response: {status: 400}

              # 1. A members' site.
              - match:
                  path_separated_prefix: /api/auth/nonce
                  case_sensitive: false
                  headers: &get [{name: ":method", string_match: {safe_regex: {regex: "(?i)GET|HEAD"}}}]
                route:
                  cluster: app
                  rate_limits: [actions: [generic_key: {descriptor_key: route, descriptor_value: nonce}, remote_address: {}]]
              - match:
                  path_separated_prefix: /api/auth/verify
                  case_sensitive: false
                  headers: &post [{name: ":method", string_match: {exact: POST, ignore_case: true}}]
                route:
                  cluster: app
                  rate_limits: [actions: [generic_key: {descriptor_key: route, descriptor_value: verify}, remote_address: {}]]
              - match: {path_separated_prefix: /api/actions/submitApplication, case_sensitive: false, headers: *post}
                typed_per_filter_config: &signed_in
                  jwt: {"@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.PerRouteConfig, requirement_name: signed_in}
                route:
                  cluster: app
                  rate_limits:
                  - actions:
                    - generic_key: {descriptor_key: route, descriptor_value: submitApplication}
                    - &wallet
                      metadata:
                        descriptor_key: wallet
                        metadata_key: {key: envoy.filters.http.jwt_authn, path: [key: claims, key: wallet]}
                        default_value: none # without this, a token with no wallet would not be counted
              - match: {path_separated_prefix: /api/actions/checkin, case_sensitive: false, headers: *post}
                typed_per_filter_config: *signed_in
                route:
                  cluster: app
                  rate_limits: [actions: [generic_key: {descriptor_key: route, descriptor_value: checkin}, *wallet]]
              - match: {path_separated_prefix: /api/actions/transitionApplication, case_sensitive: false, headers: *post}
                typed_per_filter_config: *signed_in
                route:
                  cluster: app
                  rate_limits: [actions: [generic_key: {descriptor_key: route, descriptor_value: transitionApplication}, *wallet]]

              # 2. An API.
              - match: {path_separated_prefix: /api/login, case_sensitive: false, headers: *post}
                typed_per_filter_config: &read_email
                  body_reader:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute
                    overrides: {grpc_initial_metadata: [{key: rls-fields, value: email}]}
                route:
                  cluster: app
                  rate_limits:
                  - actions: [generic_key: {descriptor_key: route, descriptor_value: login}, remote_address: {}]
                  - actions:
                    - generic_key: {descriptor_key: route, descriptor_value: login}
                    - metadata: {descriptor_key: account, metadata_key: {key: rls, path: [key: email]}, default_value: none}
              - match: {path_separated_prefix: /api/ai, case_sensitive: false, headers: *post}
                typed_per_filter_config: *signed_in
                route:
                  cluster: app
                  rate_limits:
                  - actions:
                    - generic_key: {descriptor_key: route, descriptor_value: ai}
                    - metadata: {descriptor_key: user, metadata_key: {key: envoy.filters.http.jwt_authn, path: [key: claims, key: sub]}, default_value: none}
              - match: {path_separated_prefix: /api, case_sensitive: false}
                route:
                  cluster: app
                  rate_limits:
                  - actions:
                    - generic_key: {descriptor_key: route, descriptor_value: api}
                    - remote_address: {}
                    - request_headers: {descriptor_key: path, header_name: ":path"}

              # 3. Supabase Auth. A request counts if its body has an e-mail, or cannot be read.
              - match: {safe_regex: {regex: '(?i)/auth/v1/(recover|otp|resend|magiclink)(/\C*)?'}, headers: *post}
                typed_per_filter_config: *read_email
                route: &sends_mail
                  cluster: auth
                  timeout: 15s
                  rate_limits:
                  - actions:
                    - &has_email {metadata: {descriptor_key: sends_mail, metadata_key: {key: rls, path: [key: has_email]}}}
                    - remote_address: {}
                  - actions: [*has_email, metadata: {descriptor_key: recipient_hash, metadata_key: {key: rls, path: [key: email]}}]
                  - &release # tells rls how the request ended, for release_on
                    apply_on_stream_done: true
                    actions:
                    - metadata: {descriptor_key: release_token, metadata_key: {key: envoy.filters.http.ratelimit, path: [key: release_token]}}
                    - extension:
                        name: status
                        typed_config:
                          "@type": &expression type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor
                          descriptor_key: status
                          text: response.code
                          skip_if_error: true # a client that left has no status
                    - extension: {name: details, typed_config: {"@type": *expression, descriptor_key: details, text: response.code_details}}
              - match: {path_separated_prefix: /auth/v1/signup, case_sensitive: false, headers: *post} # drop it if confirmations are off
                typed_per_filter_config: *read_email
                route: *sends_mail
              - match: {path_separated_prefix: /auth/v1/user, case_sensitive: false, headers: [{name: ":method", string_match: {exact: PUT, ignore_case: true}}]}
                typed_per_filter_config: *read_email
                route: *sends_mail
              - match: {path_separated_prefix: /auth/v1/reauthenticate, case_sensitive: false, headers: *get}
                route:
                  cluster: auth
                  rate_limits: [actions: [generic_key: {descriptor_key: sends_mail, descriptor_value: "true"}, remote_address: {}], *release]
              - match: {path_separated_prefix: /auth/v1, case_sensitive: false}
                route: {cluster: auth}

              - match: {prefix: /}
                route: {cluster: app}

  clusters: # for a host name in place of an address, add type: STRICT_DNS
  - name: rls
    load_assignment: {cluster_name: rls, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}]]}
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
  - name: app
    load_assignment: {cluster_name: app, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9000}}}]]}
  - name: auth
    load_assignment: {cluster_name: auth, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9999}}}]]}
