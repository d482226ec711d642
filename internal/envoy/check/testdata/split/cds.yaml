resources:
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: rls
  load_assignment: {cluster_name: rls, endpoints: [lb_endpoints: [endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}]]}
  http2_protocol_options: {}
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: app
