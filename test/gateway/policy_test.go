//go:build gateway

package gateway

import (
	"fmt"
	"strings"
	"testing"

	"rls/internal/testenv"
)

// These ports are those of testdata/gateway.yaml.
const (
	listenerPort = 8000
	appPort      = "3000"
)

// policy is a BackendTrafficPolicy with global rate limits, and the HTTPRoutes that it targets.
type policy struct {
	name string
	// routes are names, and also path prefixes. By default there is one, with the policy's name.
	routes []string
	// rules are the items of spec.rateLimit.global.rules, in YAML's flow style.
	rules []string
}

const routeFormat = `---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: %[1]s}
spec:
  parentRefs: [{name: eg}]
  rules:
    - matches: [{path: {type: PathPrefix, value: /%[1]s}}]
      backendRefs: [{name: app, port: %[2]s}]
`

const policyFormat = `---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata: {name: %s}
spec:
  targetRefs: [%s]
  rateLimit:
    global:
      rules: [%s]
`

func (p policy) manifest() string {
	routes := p.routes
	if routes == nil {
		routes = []string{p.name}
	}
	var manifest strings.Builder
	var targets []string
	for _, route := range routes {
		fmt.Fprintf(&manifest, routeFormat, route, appPort)
		targets = append(targets, "{group: gateway.networking.k8s.io, kind: HTTPRoute, name: "+route+"}")
	}
	fmt.Fprintf(&manifest, policyFormat, p.name, strings.Join(targets, ", "), strings.Join(p.rules, ", "))
	return manifest.String()
}

// markerPrefix starts the name of each marker.
const markerPrefix = "marker-"

// applyPolicies applies the policies and then a marker, whose name it returns. A marker is a new
// policy that denies every request to its route. The controller sees the objects of one kind in
// order, so once a stack answers 429 there, its proxy and its service have all the earlier policies.
func (c *cluster) applyPolicies(policies ...policy) (marker string) {
	c.t.Helper()
	c.markers++
	marker = fmt.Sprint(markerPrefix, c.markers)
	var manifest strings.Builder
	for _, p := range policies {
		manifest.WriteString(p.manifest())
	}
	// A shared rule has a filter of its own, so the marker also shows that Envoy has the newest listener.
	denyAll := policy{name: marker, rules: []string{"{shared: true, limit: {requests: 0, unit: Day}}"}}
	manifest.WriteString(denyAll.manifest())
	c.apply(manifest.String())
	return marker
}

// awaitStatus waits until a request to the route gets the status.
func (s *stack) awaitStatus(t *testing.T, route string, status int) {
	t.Helper()
	testenv.Await(t, fmt.Sprintf("%s to answer %d on /%s", s.name, status, route), func() bool {
		// Envoy may close a connection while it replaces its listener.
		response, err := get(t.Context(), s.proxy.url(listenerPort, "/"+route), nil, patience)
		return err == nil && response.status == status
	})
}
