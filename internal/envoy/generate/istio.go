package generate

import (
	"fmt"
	"regexp"
	"strings"
)

// target is the name of an EnvoyFilter, and the proxies that it patches.
type target struct {
	Name      string
	Namespace string
	Labels    map[string]string
	IsGateway bool
}

var (
	namespaceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	labelPair     = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9_./-]*)=([A-Za-z0-9_.-]*)$`)
	notInName     = regexp.MustCompile(`[^a-z0-9]+`)
)

func newTarget(domainName string, opts Options) (target, error) {
	if !namespaceName.MatchString(opts.Namespace) {
		return target{}, fmt.Errorf("--namespace: %q is not the name of a Kubernetes namespace", opts.Namespace)
	}
	t := target{Name: resourceName(domainName), Namespace: opts.Namespace, IsGateway: opts.Workload == ""}
	var err error
	if t.IsGateway {
		t.Labels, err = parseLabels("--gateway", opts.Gateway)
	} else {
		t.Labels, err = parseLabels("--workload", opts.Workload)
	}
	return t, err
}

// resourceName returns a name that Kubernetes accepts, whatever the domain is called.
func resourceName(domainName string) string {
	const maxLength = 63
	name := notInName.ReplaceAllString("rls-"+strings.ToLower(domainName), "-")
	return strings.TrimRight(name[:min(len(name), maxLength)], "-")
}

func parseLabels(flag, text string) (map[string]string, error) {
	labels := map[string]string{}
	for pair := range strings.SplitSeq(text, ",") {
		match := labelPair.FindStringSubmatch(strings.TrimSpace(pair))
		if match == nil {
			return nil, fmt.Errorf("%s: %q is not a label; write the labels of the pods as in app=orders,version=v1", flag, pair)
		}
		labels[match[1]] = match[2]
	}
	return labels, nil
}

// isKubernetesService reports whether a host is the full name of a Service, for which Istio makes a cluster.
func isKubernetesService(host string) bool { return strings.Contains(host, ".svc.") }

// Context is the context of the patches.
func (t target) Context() string {
	if t.IsGateway {
		return "GATEWAY"
	}
	return "SIDECAR_INBOUND"
}
