//go:build gateway

package gateway

import (
	"net"
	"slices"
	"strings"
	"testing"

	"rls/internal/testenv"
)

const (
	rateLimitDeployment = "envoy-ratelimit"
	proxyDeployment     = "proxy"
	redisPort           = "6379"
	debugPort           = 6070
)

// stack is one rate limit service with a Redis and a proxy of its own. The two stacks run the same
// Deployments under the same controller. They differ only in the image of the rate limit service,
// and in the addresses that the Services' names resolve to.
type stack struct {
	name    string
	cluster *cluster
	image   image

	redisHost, serviceHost, proxyHost host

	redis   *testenv.Process
	service *pod
	proxy   *pod
}

func newStack(c *cluster, name string, image image) *stack {
	return &stack{
		name:        name,
		cluster:     c,
		image:       image,
		redisHost:   c.network.addHost(name + "-redis"),
		serviceHost: c.network.addHost(name + "-service"),
		proxyHost:   c.network.addHost(name + "-proxy"),
	}
}

func referenceImage() image {
	return image{entrypoint: "/bin/ratelimit", binary: *referenceBinary}
}

// rlsImage has the variables that deploy/Dockerfile sets.
func rlsImage(t *testing.T) image {
	rls := image{entrypoint: "/bin/ratelimit", binary: *rlsBinary}
	for line := range strings.Lines(testenv.ReadFile(t, testenv.Root("deploy", "Dockerfile"))) {
		if variables, isEnv := strings.CutPrefix(line, "ENV "); isEnv {
			rls.env = append(rls.env, strings.Fields(variables)...)
		}
	}
	return rls
}

func (s *stack) services() map[string]string {
	const suffix = "." + systemNamespace + ".svc.cluster.local"
	return map[string]string{
		"envoy-gateway":                        nodeIP,
		"envoy-gateway" + suffix:               nodeIP,
		rateLimitDeployment + suffix:           s.serviceHost.ip,
		"redis.redis-system.svc.cluster.local": s.redisHost.ip,
	}
}

func (s *stack) startRedis() {
	t := s.cluster.t
	t.Helper()
	s.redis = s.redisHost.start(t, "redis", testenv.Command{
		Path: testenv.Tool(t, "redis-server"),
		Args: []string{"--bind", s.redisHost.ip, "--port", redisPort, "--protected-mode", "no", "--save", ""},
		Dir:  t.TempDir(),
	})
	s.redis.AwaitPort(net.JoinHostPort(s.redisHost.ip, redisPort))
}

// startService starts the rate limit service from its Deployment as that is now. It does not wait.
func (s *stack) startService() {
	s.cluster.t.Helper()
	spec := s.cluster.awaitPodSpec("deployment", rateLimitDeployment)
	s.service = s.cluster.startPod(spec, podOptions{host: s.serviceHost, image: s.image, services: s.services()})
}

// restartService replaces the pod of the rate limit service, and waits until the new one is ready.
func (s *stack) restartService(t *testing.T) {
	t.Helper()
	s.service.stop(t)
	s.startService()
	s.service.awaitReady(t)
}

func (s *stack) startProxy() {
	t := s.cluster.t
	t.Helper()
	spec := s.cluster.awaitPodSpec("deployment", proxyDeployment)
	envoy := image{entrypoint: "/usr/local/bin/envoy", binary: testenv.Tool(t, "envoy")}
	s.proxy = s.cluster.startPod(spec, podOptions{host: s.proxyHost, image: envoy, services: s.services()})
	s.proxy.awaitReady(t)
}

// rules returns the lines of the service's /rlconfig, which egctl reads, in sorted order.
func (s *stack) rules(t *testing.T) []string {
	t.Helper()
	return slices.Sorted(strings.Lines(mustGet(t, s.service.url(debugPort, "/rlconfig"), nil).body))
}
