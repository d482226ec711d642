resources:
- "@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration
  name: public
  virtual_hosts:
  - name: app
    domains: ["*"]
    routes:
    - match: {prefix: /}
      route: {cluster: app, rate_limits: [actions: [generic_key: {descriptor_key: plan, descriptor_value: free}]]}
