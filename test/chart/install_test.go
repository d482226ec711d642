//go:build kubernetes

// Package chart installs the Helm chart on a real API server:
//
//	go test -tags kubernetes ./test/chart -v -etcd BINARY -kube-apiserver BINARY -kubectl BINARY
//
// No pod starts there. test/e2e runs rls from the rendered chart.
package chart

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"rls/internal/testenv"
)

var (
	etcd      = flag.String("etcd", "", "the binary of etcd")
	apiServer = flag.String("kube-apiserver", "", "the binary of kube-apiserver")
	kubectl   = flag.String("kubectl", "", "the binary of kubectl")
)

var (
	chart = testenv.Root("deploy", "helm", "rls")

	defaults   = []string{"--set", "redis.url=redis://redis:6379"}
	everything = []string{"--values", "testdata/everything.yaml"}

	defaultKinds    = "ConfigMap Deployment NetworkPolicy PodDisruptionBudget Service"
	everythingKinds = "ConfigMap Deployment HorizontalPodAutoscaler NetworkPolicy PodDisruptionBudget Service ServiceMonitor"
)

// cluster is an API server whose namespace rls enforces the restricted Pod Security level.
type cluster struct {
	*testenv.Kubernetes
	t *testing.T
}

func startCluster(t *testing.T) cluster {
	t.Helper()
	if *etcd == "" || *apiServer == "" || *kubectl == "" {
		t.Fatal("give -etcd BINARY -kube-apiserver BINARY -kubectl BINARY")
	}
	c := cluster{testenv.StartKubernetes(t, testenv.KubernetesPrograms{Etcd: *etcd, APIServer: *apiServer, Kubectl: *kubectl}), t}
	c.Kubectl("", "apply", "--filename", "testdata/cluster.yaml")
	testenv.Await(t, "the ServiceMonitor type", func() bool {
		_, err := c.TryKubectl("", "get", "servicemonitors")
		return err == nil
	})
	return c
}

// helm runs a command on the release rls, and returns its output. A warning fails the test.
func (c cluster) helm(command string, args ...string) string {
	c.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(c.t.Context(), testenv.Tool(c.t, "helm"), append([]string{command, "rls", "--namespace", "rls"}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + c.t.TempDir(), "KUBECONFIG=" + c.Kubeconfig}
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		c.t.Fatalf("helm %s %q: %v\n%s", command, args, err, &stderr)
	}
	return string(output)
}

// validate has the API server check the rendered chart. An unknown field or a warning is an error.
func (c cluster) validate(values ...string) error {
	c.t.Helper()
	manifests := c.helm("template", append([]string{chart}, values...)...)
	_, err := c.TryKubectl(manifests, "create", "--filename", "-", "--dry-run=server", "--validate=strict", "--warnings-as-errors")
	return err
}

// deploy runs `helm install` or `helm upgrade`, and returns the notes. It then submits the pod that
// the Deployment would create, because Pod Security is enforced only on pods.
func (c cluster) deploy(command string, values ...string) string {
	c.t.Helper()
	notes := c.helm(command, append([]string{chart}, values...)...)
	var template struct {
		Metadata struct{ Labels, Annotations json.RawMessage }
		Spec     json.RawMessage
	}
	testenv.Must(c.t, json.Unmarshal([]byte(c.field("deployment", ".spec.template")), &template))
	pod := fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata:\n  name: rls\n  labels: %s\n  annotations: %s\nspec: %s\n",
		template.Metadata.Labels, template.Metadata.Annotations, template.Spec)
	c.Kubectl(pod, "create", "--namespace", "rls", "--filename", "-", "--dry-run=server", "--validate=strict", "--warnings-as-errors")
	return notes
}

// field returns a JSONPath of the release's object of a kind.
func (c cluster) field(kind, path string) string {
	c.t.Helper()
	return c.Kubectl("", "get", kind, "rls", "--namespace", "rls", "--output", "jsonpath={"+path+"}")
}

func (c cluster) wantField(kind, path, want string) {
	c.t.Helper()
	if got := c.field(kind, path); got != want {
		c.t.Errorf("%s %s is %q, want %q", kind, path, got, want)
	}
}

// wantKinds checks which objects the release has. The kinds are in alphabetical order.
func (c cluster) wantKinds(want string) {
	c.t.Helper()
	got := c.Kubectl("", "get", strings.ReplaceAll(everythingKinds, " ", ","), "--namespace", "rls",
		"--selector", "app.kubernetes.io/instance=rls", "--output", "jsonpath={.items[*].kind}")
	if got != want {
		c.t.Errorf("the release has %q, want %q", got, want)
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestStrictValidation(t *testing.T) {
	c := startCluster(t)
	testenv.Must(t, c.validate(defaults...))
	testenv.Must(t, c.validate(everything...))

	// These two show that the validation can fail.
	for setting, want := range map[string]string{
		`tolerations=[{"operater":"Exists"}]`:                     "unknown field",
		`extraVolumes=[{"name":"v","hostPath":{"path":"/data"}}]`: "would violate PodSecurity",
	} {
		err := c.validate(append([]string{"--set-json", setting}, defaults...)...)
		wantIn(t, fmt.Sprint(err), want)
	}
}

func TestInstallWithDefaultsAndUpgrade(t *testing.T) {
	c := startCluster(t)
	notes := c.deploy("install", defaults...)
	wantIn(t, notes, "outbound|8081||rls.rls.svc.cluster.local", "in the limits: edge.", "the namespace istio-system", "externalTrafficPolicy: Local")
	c.wantKinds(defaultKinds)
	c.wantField("deployment", ".spec.replicas", "2")

	// New limits do not restart the pods.
	notes = c.deploy("upgrade", "--reuse-values", "--set-file", "limits="+testenv.Root("deploy", "istio", "limits.yaml"))
	wantIn(t, notes, "in the limits: gateway, orders.")
	wantIn(t, c.field("configmap", ".data"), "domain: gateway")
	c.wantField("deployment", ".metadata.generation", "1")

	// values.yaml warns of this: with no replicas field, a Deployment has one replica.
	c.deploy("upgrade", everything...)
	c.wantKinds(everythingKinds)
	c.wantField("deployment", ".spec.replicas", "1")

	c.helm("uninstall")
	c.wantKinds("")
}

func TestInstallWithEverythingAndUpgrade(t *testing.T) {
	c := startCluster(t)
	notes := c.deploy("install", everything...)
	wantIn(t, notes, "the namespace istio-ingress", "the namespace shop", "port-forward")
	c.wantKinds(everythingKinds)
	for _, f := range []struct{ kind, path, want string }{
		{"deployment", ".spec.template.metadata.annotations", `{"prometheus.io/port":"6070","prometheus.io/scrape":"true"}`},
		{"deployment", `.spec.template.metadata.labels.sidecar\.istio\.io/inject`, "false"},
		{"deployment", ".spec.template.spec.imagePullSecrets[*].name", "registry"},
		{"deployment", ".spec.template.spec.priorityClassName", "edge"},
		{"deployment", ".spec.template.spec.nodeSelector", `{"kubernetes.io/os":"linux"}`},
		{"deployment", ".spec.template.spec.tolerations[*].key", "dedicated"},
		{"deployment", ".spec.template.spec.affinity.nodeAffinity..key", "pool"},
		{"service", `.metadata.annotations.service\.kubernetes\.io/topology-mode`, "Auto"},
		{"service", ".metadata.labels.team", "edge"},
		{"servicemonitor", ".metadata.labels.release", "prometheus"},
		{"horizontalpodautoscaler", ".spec.minReplicas", "3"},
		{"horizontalpodautoscaler", ".spec.maxReplicas", "12"},
		{"horizontalpodautoscaler", ".spec.metrics[0].resource.target.averageUtilization", "60"},
	} {
		c.wantField(f.kind, f.path, f.want)
	}

	// An upgrade keeps the number of replicas that the autoscaler has set.
	c.Kubectl("", "scale", "deployment", "rls", "--namespace", "rls", "--replicas", "7")
	c.deploy("upgrade", "--reuse-values", "--set", "image=rls:newer")
	c.wantField("deployment", ".spec.template.spec.containers[0].image", "rls:newer")
	c.wantField("deployment", ".spec.replicas", "7")

	c.deploy("upgrade", defaults...)
	c.wantKinds(defaultKinds)
	c.wantField("deployment", ".spec.replicas", "2")

	c.helm("uninstall")
	c.wantKinds("")
}

func TestNotesWarnWhenNothingIsDenied(t *testing.T) {
	c := startCluster(t)
	notes := c.deploy("install", append([]string{"--set", "networkPolicy.callers=null,env.RLS_SHADOW_MODE=true"}, defaults...)...)
	wantIn(t, notes, "WARNING: the NetworkPolicy lets nobody call rls", "WARNING: RLS_SHADOW_MODE is on")
}
