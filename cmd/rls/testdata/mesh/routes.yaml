apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: routes, namespace: shop}
spec:
  configPatches:
  - applyTo: HTTP_ROUTE
    match: {routeConfiguration: {vhost: {route: {name: orders}}}}
    patch:
      operation: MERGE
      value: {route: {rate_limits: [actions: [request_headers: {header_name: x-api-key, descriptor_key: api_key}]]}}
  - applyTo: HTTP_ROUTE
    match: {routeConfiguration: {vhost: {route: {name: search}}}}
    patch:
      operation: MERGE
      value: {route: {rate_limits: [actions: [request_headers: {header_name: x-api-key, descriptor_key: api_key}]]}}
