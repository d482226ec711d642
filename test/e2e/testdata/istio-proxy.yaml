# A proxy as Istio sets one up, with places for the values of an EnvoyFilter's patches.
static_resources:
  listeners:
  - address: {socket_address: {address: 0.0.0.0, port_value: 10000}}
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: istio
          use_remote_address: true
          http_filters: [HTTP_FILTER_PATCHES, {name: envoy.filters.http.router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}]
          route_config:
            virtual_hosts:
            - {name: app, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: app}}]}
  clusters: [CLUSTER_PATCHES, {
    name: "outbound|8081||rls.rls.svc.cluster.local",
    load_assignment: {cluster_name: rls, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}]]},
    typed_extension_protocol_options: {envoy.extensions.upstreams.http.v3.HttpProtocolOptions: {
      "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions,
      explicit_http_config: {http2_protocol_options: {}}}}
  }, {
    name: app,
    load_assignment: {cluster_name: app, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9000}}}]]}
  }]
