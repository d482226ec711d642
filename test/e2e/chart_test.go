package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rls/internal/testenv"
)

// These tests render the Helm chart. Those in chart_pod_test.go run rls from it, and those in
// test/chart install it on an API server.

var (
	chartDir         = testenv.Root("deploy", "helm", "rls")
	everythingValues = testenv.Root("test", "chart", "testdata", "everything.yaml")
)

// chartObject has the fields that the tests read, of every kind that the chart makes.
type chartObject struct {
	Kind string
	Data map[string]string
	Spec struct {
		Replicas *int
		Template struct{ Spec podSpec }
		Ingress  []struct {
			From []struct {
				Namespaces labelSelector `yaml:"namespaceSelector"`
			}
			Ports []struct{ Port string }
		}
	}
}

type labelSelector struct {
	Labels map[string]string `yaml:"matchLabels"`
}

type podSpec struct {
	Containers []container
	Volumes    []volume
	Spread     []spreadConstraint `yaml:"topologySpreadConstraints"`
}

type spreadConstraint struct {
	Key      string        `yaml:"topologyKey"`
	Selector labelSelector `yaml:"labelSelector"`
}

type container struct {
	Env    []envVar
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Liveness struct {
		TCP struct{ Port string } `yaml:"tcpSocket"`
	} `yaml:"livenessProbe"`
}

type envVar struct {
	Name, Value string
	From        *struct {
		Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
	} `yaml:"valueFrom"`
}

type volume struct {
	Name      string
	ConfigMap *struct{ Name string } `yaml:"configMap"`
	Secret    struct {
		Name  string `yaml:"secretName"`
		Items []struct{ Key, Path string }
	}
}

// release is a rendered chart, by kind.
type release map[string]chartObject

func render(t *testing.T, chart string, args ...string) release {
	t.Helper()
	objects := release{}
	for _, object := range documents[chartObject](t, output(t, "helm", append([]string{"template", "rls", chart}, args...)...)) {
		objects[object.Kind] = object
	}
	return objects
}

// valuesFlags returns the flags that give Helm the YAML, and a Redis URL unless the YAML changes it.
func valuesFlags(t *testing.T, values string) []string {
	dir := t.TempDir()
	base := testenv.WriteFile(t, filepath.Join(dir, "base.yaml"), `redis: {url: "redis://redis:6379"}`)
	return []string{"--values", base, "--values", testenv.WriteFile(t, filepath.Join(dir, "values.yaml"), values)}
}

func (r release) pod() podSpec { return r["Deployment"].Spec.Template.Spec }

func (r release) container() container { return r.pod().Containers[0] }

// variable returns each value that the container has for the name.
func (r release) variable(name string) (values []string) {
	for _, variable := range r.container().Env {
		if variable.Name == name {
			values = append(values, variable.Value)
		}
	}
	return values
}

func TestChartPassesLint(t *testing.T) {
	wantIn(t, output(t, "helm", append([]string{"lint", "--strict", chartDir}, valuesFlags(t, "")...)...), "0 chart(s) failed")
	wantIn(t, output(t, "helm", "lint", "--strict", chartDir, "--values", everythingValues), "0 chart(s) failed")
}

func TestChartRefusesValues(t *testing.T) {
	const noLimit = "limits has no rate_limit"
	helm := testenv.Tool(t, "helm")
	for _, c := range []struct{ name, values, want string }{
		{"empty limits", `limits: ""`, noLimit},
		{"a file's name as limits", `limits: config/limits.yaml`, noLimit},
		{"only a domain", `limits: "domain: d"`, noLimit},
		{"a node with no limit", `limits: "domain: d\ndescriptors: [{key: k}]"`, noLimit},
		{"a limit in a comment", `limits: "domain: d\ndescriptors:\n- key: k\n  # rate_limit: {unit: hour, requests_per_unit: 1}"`, noLimit},
		{"only unlimited", `limits: "domain: d\ndescriptors:\n- key: k\n  rate_limit:\n    unlimited: true"`, noLimit},
		{"only empty limits", `limits: "domain: d\ndescriptors: [{key: a, rate_limits: []}, {key: b, rate_limit: null}]"`, noLimit},
		{"empty limits and an empty RLS_XDS", `{limits: "", env: {RLS_XDS: ""}}`, noLimit},
		{"xDS by a variable that is not read", `env: {CONFIG_GRPC_XDS_SERVER_URL: "xds:18000"}`, "set RLS_XDS"},
		{"limits beside xDS", `env: {RLS_XDS: "xds:18000"}`, "the value limits would be ignored"},
		{"limits as a map", `limits: {domain: d}`, "limits must be the text of a limit file"},
		{"no Redis", `redis: {url: ""}`, "redis.url is required"},
		{"two URLs", `redis: {urlSecret: s}`, "only one of redis.url and redis.urlSecret"},
		{"TLS settings for a plain URL", `redis: {tls: {caSecret: s}}`, "would connect in plain text"},
		{"two embedded stores", `redis: {url: embedded}`, "each replica would allow the whole limit"},
		{"a URL that replaces the checked one", `env: {RLS_REDIS: embedded}`, "RLS_REDIS would replace redis.url"},
		{"an embedded store that scales", `{redis: {url: embedded}, replicas: 1, autoscaling: {enabled: true}}`, "each replica would allow the whole limit"},
		{"autoscaling with no CPU request", `{autoscaling: {enabled: true}, resources: {requests: {cpu: null}}}`, "autoscaling needs resources.requests.cpu"},
		{"an empty range of replicas", `autoscaling: {enabled: true, minReplicas: 11}`, "minReplicas is above"},
		{"a selector's label on the pod", `podLabels: {app.kubernetes.io/name: x}`, "podLabels may not set app.kubernetes.io/name"},
		{"a selector's label on the Service", `service: {labels: {app.kubernetes.io/instance: x}}`, "service.labels may not set"},
		{"a variable twice", `{env: {A: a}, extraEnv: [{name: A, value: b}]}`, "A is given twice"},
		{"a memory limit that is no quantity", `resources: {limits: {memory: 256MB}}`, "not a quantity"},
		{"a misspelt value", `replicaCount: 3`, "replicaCount"},
		{"a misspelt nested value", `redis: {tls: {caSecrets: s}}`, "caSecrets"},
		{"a misspelt selector", `networkPolicy: {callers: [{namespaceSelector: {matchLabel: {a: b}}}]}`, "matchLabel"},
	} {
		t.Run(c.name, func(t *testing.T) {
			log, code := run(t, testenv.Command{Path: helm, Args: append([]string{"template", "rls", chartDir}, valuesFlags(t, c.values)...)})
			if code == 0 {
				t.Fatal("the chart was rendered")
			}
			wantIn(t, log, c.want)
		})
	}
}

func TestChartVariables(t *testing.T) {
	for _, c := range []struct {
		values, variable string
		want             []string
	}{
		{``, "GOMEMLIMIT", []string{"483183820"}},
		{`resources: {limits: {memory: 10Gi}}`, "GOMEMLIMIT", []string{"9663676416"}},
		{`resources: {limits: {memory: 2.5Gi}}`, "GOMEMLIMIT", []string{"2415919104"}},
		{`resources: {limits: {memory: 500000Ki}}`, "GOMEMLIMIT", []string{"460800000"}},
		{`resources: {limits: {memory: 500M}}`, "GOMEMLIMIT", []string{"450000000"}},
		{`resources: {limits: {memory: .5G}}`, "GOMEMLIMIT", []string{"450000000"}},
		{`resources: {limits: {memory: 500000k}}`, "GOMEMLIMIT", []string{"450000000"}},
		{`resources: {limits: {memory: 500000000}}`, "GOMEMLIMIT", []string{"450000000"}},
		{`resources: {limits: {memory: "500000000"}}`, "GOMEMLIMIT", []string{"450000000"}},
		{`resources: {limits: {memory: "5e8"}}`, "GOMEMLIMIT", []string{"450000000"}},
		{`resources: {limits: {memory: 500000000000m}}`, "GOMEMLIMIT", []string{"450000000"}},
		{`resources: {limits: {memory: 0}}`, "GOMEMLIMIT", nil},
		{`resources: {limits: {memory: null}}`, "GOMEMLIMIT", nil},
		{`resources: {limits: null}`, "GOMEMLIMIT", nil},
		{`resources: null`, "GOMEMLIMIT", nil},
		{`env: {GOMEMLIMIT: 200000000}`, "GOMEMLIMIT", []string{"200000000"}},
		{`extraEnv: [{name: GOMEMLIMIT, value: 100MiB}]`, "GOMEMLIMIT", []string{"100MiB"}},

		{`{limits: "", env: {RLS_CONFIG: /data}}`, "RLS_CONFIG", []string{"/data"}},
		{`env: {RLS_SHADOW_MODE: true}`, "RLS_SHADOW_MODE", []string{"true"}},
		{`{redis: {url: embedded}, replicas: 1}`, "RLS_REDIS", []string{"embedded"}},
		{`redis: {url: "rediss+cluster://a,b", tls: {serverName: redis}}`, "RLS_REDIS", []string{"rediss+cluster://a,b"}},
	} {
		got := render(t, chartDir, valuesFlags(t, c.values)...).variable(c.variable)
		if !slices.Equal(got, c.want) {
			t.Errorf("with %q, %s is %q, want %q", c.values, c.variable, got, c.want)
		}
	}
}

func TestChartKeepsTheLimitsAsWritten(t *testing.T) {
	for _, limits := range []string{
		shippedLimits(t),
		testenv.ReadFile(t, testenv.Root("deploy", "istio", "limits.yaml")),
		`{"domain": "d", "descriptors": [{"key": "k", "value": "a #b", "rate_limits": [{"unit": "hour", "requests_per_unit": 1}]}]}`,
	} {
		file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "limits.yaml"), limits)
		objects := render(t, chartDir, append(valuesFlags(t, ""), "--set-file", "limits="+file)...)
		if diff := cmp.Diff(limits, objects["ConfigMap"].Data["limits.yaml"]); diff != "" {
			t.Errorf("the ConfigMap differs from the file:\n%s", diff)
		}
	}
}

func TestCheckReadsTheRenderedChart(t *testing.T) {
	rendered := output(t, "helm", "template", "rls", chartDir, "--values", everythingValues)
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "all.yaml"), rendered)
	log, _ := run(t, testenv.Command{Path: binary, Args: []string{"check", file}})
	wantIn(t, log, "ok: 1 rule in 1 domain")
}

func TestChartLeavesReplicasToTheAutoscaler(t *testing.T) {
	fixed := render(t, chartDir, valuesFlags(t, "")...)
	if replicas := fixed["Deployment"].Spec.Replicas; replicas == nil || *replicas != 2 {
		t.Error("by default, the Deployment does not have 2 replicas")
	}
	if _, found := fixed["HorizontalPodAutoscaler"]; found {
		t.Error("by default, there is an autoscaler")
	}
	scaled := render(t, chartDir, valuesFlags(t, "autoscaling: {enabled: true}")...)
	if replicas := scaled["Deployment"].Spec.Replicas; replicas != nil {
		t.Errorf("with autoscaling, the Deployment has %d replicas", *replicas)
	}
	if _, found := scaled["HorizontalPodAutoscaler"]; !found {
		t.Error("with autoscaling, there is no autoscaler")
	}
}

func TestChartSpreadsItsOwnReplicas(t *testing.T) {
	replicas := labelSelector{map[string]string{"app.kubernetes.io/name": "rls", "app.kubernetes.io/instance": "rls"}}
	want := []spreadConstraint{{"kubernetes.io/hostname", replicas}}
	if diff := cmp.Diff(want, render(t, chartDir, valuesFlags(t, "")...).pod().Spread); diff != "" {
		t.Errorf("by default:\n%s", diff)
	}
	want = []spreadConstraint{
		{"topology.kubernetes.io/zone", replicas},
		{"kubernetes.io/hostname", labelSelector{map[string]string{"tier": "edge"}}},
	}
	if diff := cmp.Diff(want, render(t, chartDir, "--values", everythingValues).pod().Spread); diff != "" {
		t.Errorf("with constraints in the values:\n%s", diff)
	}
}

func TestChartAdmitsCallers(t *testing.T) {
	// A peer with no namespace stands for the release's own.
	for values, want := range map[string]map[string][]string{
		``: {"grpc": {"", "istio-system"}, "admin": {"monitoring"}},
		`networkPolicy: {callerNamespaces: [shop]}`:              {"grpc": {"", "istio-system", "shop"}, "admin": {"monitoring"}},
		`networkPolicy: {callers: [], callerNamespaces: [shop]}`: {"grpc": {"shop"}, "admin": {"monitoring"}},
		`networkPolicy: {callers: [], scrapers: []}`:             {},
	} {
		got := map[string][]string{}
		for _, rule := range render(t, chartDir, valuesFlags(t, values)...)["NetworkPolicy"].Spec.Ingress {
			var namespaces []string
			for _, peer := range rule.From {
				namespaces = append(namespaces, peer.Namespaces.Labels["kubernetes.io/metadata.name"])
			}
			got[rule.Ports[0].Port] = namespaces
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with %q:\n%s", values, diff)
		}
	}
}

// `helm upgrade --reuse-values` renders the new templates with the old chart's defaults.
func TestChartRendersWithTheFirstReleasesDefaults(t *testing.T) {
	chart := filepath.Join(t.TempDir(), "rls")
	testenv.Must(t, os.CopyFS(chart, os.DirFS(chartDir)))
	testenv.WriteFile(t, filepath.Join(chart, "values.yaml"), testenv.ReadFile(t, testenv.Root("test", "chart", "testdata", "values-0.1.0.yaml")))
	for _, values := range []string{
		`{redis: {passwordSecret: r}, tokenSecret: t, adminTokenSecret: a, serviceMonitor: {enabled: true}}`,
		`{redis: {url: "", urlSecret: u, tls: {caSecret: c}}, autoscaling: {enabled: true}}`,
	} {
		// The default memory limit is the one value that has changed.
		args := append(valuesFlags(t, values), "--set", "resources.limits.memory=256Mi")
		want := output(t, "helm", append([]string{"template", "rls", chartDir}, args...)...)
		got := output(t, "helm", append([]string{"template", "rls", chart}, args...)...)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with %s, the old defaults give other objects:\n%s", values, diff)
		}
	}
}
