//go:build gateway

package gateway

import (
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"rls/internal/testenv"
)

// rig is a cluster with a stack for each of the two services.
type rig struct {
	*cluster
	reference *stack
	rls       *stack
	// startedAt is a time before any request was counted.
	startedAt time.Time
}

func newRig(t *testing.T) *rig {
	c := startCluster(t)
	return &rig{
		cluster:   c,
		reference: newStack(c, "reference", referenceImage()),
		rls:       newStack(c, "rls", rlsImage(t)),
		startedAt: time.Now(),
	}
}

func (r *rig) stacks() []*stack { return []*stack{r.reference, r.rls} }

// startGateway creates the Gateway, and starts the application and both proxies.
func (r *rig) startGateway() {
	startApp(r.t)
	r.apply(testenv.ReadFile(r.t, "testdata/gateway.yaml"))
	// Envoy waits 15 s at start-up unless it is sent the endpoints of its own Service. The controller
	// sends them only after the first change that follows the Service's creation.
	r.api.Kubectl("", "wait", "--for=create", "service/proxy", "--namespace", systemNamespace)
	marker := r.applyPolicies()
	for _, s := range r.stacks() {
		s.startProxy()
	}
	r.awaitMarker(r.t, marker)
}

// enforce applies the policies, and waits until they are in force in both stacks.
func (r *rig) enforce(t *testing.T, policies ...policy) {
	t.Helper()
	r.awaitMarker(t, r.applyPolicies(policies...))
}

func (r *rig) awaitMarker(t *testing.T, marker string) {
	t.Helper()
	for _, s := range r.stacks() {
		s.awaitStatus(t, marker, http.StatusTooManyRequests)
	}
}

// startApp serves the application behind the routes, which answers 200 to everything.
func startApp(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(nodeIP, appPort))
	testenv.Must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	})}
	go server.Serve(listener) //nolint:errcheck // it serves until Close
	t.Cleanup(func() { server.Close() })
}
