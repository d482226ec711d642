node: {id: test, cluster: test}
admin: {address: {socket_address: {address: 127.0.0.1, port_value: 9901}}}
dynamic_resources:
  lds_config: {path_config_source: {path: /etc/envoy/lds.yaml}}
  cds_config: {path_config_source: {path: /etc/envoy/cds.yaml}}
