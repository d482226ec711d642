# A Gateway with one HTTP listener, and the application behind it.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata: {name: eg, namespace: envoy-gateway-system}
spec:
  concurrency: 1
  provider:
    type: Kubernetes
    kubernetes:
      envoyDeployment: {name: proxy}
      envoyService: {name: proxy}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: eg}
spec:
  controllerName: gateway.envoyproxy.io/gatewayclass-controller
  parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: eg, namespace: envoy-gateway-system}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: eg}
spec:
  gatewayClassName: eg
  listeners: [{name: http, protocol: HTTP, port: 8000}]
---
# The test plays a load balancer, which names the client in X-Forwarded-For.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata: {name: eg}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: eg}]
  clientIPDetection:
    xForwardedFor: {numTrustedHops: 1}
---
# In a cluster, Kubernetes lists the pods of the proxy's Service. Envoy waits for that list at start-up,
# but never connects to its endpoints.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: proxy
  namespace: envoy-gateway-system
  labels: {kubernetes.io/service-name: proxy}
addressType: IPv4
ports: [{name: http-8000, port: 8000}]
endpoints: [{addresses: [10.244.0.1], conditions: {ready: true}}]
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  ports: [{name: http, port: 3000}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: app
  labels: {kubernetes.io/service-name: app}
addressType: IPv4
ports: [{name: http, port: 3000}]
endpoints: [{addresses: [10.244.0.1], conditions: {ready: true}}]
