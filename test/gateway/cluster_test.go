//go:build gateway

package gateway

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"rls/internal/testenv"
)

const systemNamespace = "envoy-gateway-system"

// cluster is an API server on which Envoy Gateway is installed.
type cluster struct {
	// t owns the processes, which outlive the subtests that start them. A failure that is reported
	// through it ends the whole test, since the later subtests need a working cluster.
	t          *testing.T
	api        *testenv.Kubernetes
	network    *network
	controller *pod
	// markers is how many marker policies have been applied.
	markers int
}

// startCluster installs Envoy Gateway's chart with the values that rls ships, and starts the controller.
func startCluster(t *testing.T) *cluster {
	c := &cluster{t: t, network: newNetwork(t)}
	c.api = testenv.StartKubernetes(t, testenv.KubernetesPrograms{
		Etcd:      filepath.Join(*kubernetesDir, "etcd"),
		APIServer: filepath.Join(*kubernetesDir, "kube-apiserver"),
		Kubectl:   filepath.Join(*kubernetesDir, "kubectl"),
	})
	c.api.Kubectl("", "create", "namespace", systemNamespace)
	c.applyChart("--include-crds")
	c.api.Kubectl("", "wait", "--for=condition=Established", "customresourcedefinitions", "--all")
	c.generateCertificates()
	c.startController()
	return c
}

// applyChart renders the chart and applies it. `helm install` would wait for a Job that no kubelet runs.
func (c *cluster) applyChart(helmFlags ...string) {
	c.t.Helper()
	args := []string{"template", "eg", *chartDir, "--namespace", systemNamespace}
	// In Envoy Gateway's source tree, the default values are a template that lacks the controller's image.
	defaults := filepath.Join(*chartDir, "values.tmpl.yaml")
	if _, err := os.Stat(defaults); err == nil {
		args = append(args, "--values", defaults,
			"--set", "global.images.envoyGateway.image=docker.io/envoyproxy/gateway:test",
			"--set", "global.images.envoyGateway.pullPolicy=Never")
	}
	args = append(args, "--values", testenv.Root("deploy", "envoy-gateway", "values.yaml"))
	// By default Envoy admits a request after 20 ms without an answer, which a busy machine can exceed.
	args = append(args, "--set", "config.envoyGateway.rateLimit.timeout=10s")
	c.apply(run(c.t, testenv.Tool(c.t, "helm"), slices.Concat(args, helmFlags)...))
}

// apply creates or updates the objects of a manifest, in their order.
func (c *cluster) apply(manifest string) {
	c.t.Helper()
	c.api.Kubectl(manifest, "apply", "--server-side", "--force-conflicts", "--filename", "-")
}

// generateCertificates runs the chart's Job, which creates the Secrets of all three components.
func (c *cluster) generateCertificates() {
	c.t.Helper()
	job := c.startPod(c.awaitPodSpec("job", "eg-gateway-helm-certgen"), controllerOptions())
	if code := job.Wait(); code != 0 {
		c.t.Fatalf("certgen exited with %d:\n%s", code, job.Log())
	}
}

func (c *cluster) startController() {
	c.t.Helper()
	c.controller = c.startPod(c.awaitPodSpec("deployment", "envoy-gateway"), controllerOptions())
	c.controller.awaitReady(c.t)
}

func controllerOptions() podOptions {
	return podOptions{
		host:    node,
		image:   image{entrypoint: "/usr/local/bin/envoy-gateway", binary: *controllerBinary},
		usesAPI: true,
	}
}

// awaitPodSpec returns the pod template of a Deployment or a Job.
func (c *cluster) awaitPodSpec(kind, name string) podSpec {
	c.t.Helper()
	return awaitObject[workload](c, kind, name).Spec.Template.Spec
}

// awaitObject waits until an object exists in Envoy Gateway's namespace, and returns it.
func awaitObject[T workload | configMap | secret](c *cluster, kind, name string) T {
	c.t.Helper()
	var text string
	testenv.Await(c.t, "the "+kind+" "+name, func() bool {
		text = c.api.Kubectl("", "get", kind, name, "--namespace", systemNamespace, "--ignore-not-found", "--output", "json")
		return text != ""
	})
	var object T
	testenv.Must(c.t, json.Unmarshal([]byte(text), &object))
	return object
}
