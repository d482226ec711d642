//go:build gateway

package gateway

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"rls/internal/testenv"
)

// image stands in for a container image.
type image struct {
	// entrypoint is the program's path in the container.
	entrypoint string
	// binary is the program's path on this machine.
	binary string
	// env is what the image's ENV instructions set.
	env []string
}

// podOptions are what a cluster adds to a pod's spec.
type podOptions struct {
	host  host
	image image
	// services gives the address of each DNS name that the pod can resolve.
	services map[string]string
	// usesAPI gives the pod the credentials of its service account. It must then run on the node.
	usesAPI bool
}

// pod runs the first container of a pod's spec. The only other container is the proxy's shutdown
// manager, which has no part in serving requests.
type pod struct {
	*testenv.Process
	container container
	ip        string
}

// startPod does a kubelet's work. The container sees its volumes, its program and this machine's
// shared libraries, and has the user and the read-only root that its spec asks for.
func (c *cluster) startPod(spec podSpec, opts podOptions) *pod {
	c.t.Helper()
	container := spec.Containers[0]
	security := container.SecurityContext
	args := []string{
		"--unshare-user", "--die-with-parent", "--cap-drop", "ALL",
		"--uid", strconv.Itoa(security.RunAsUser),
		"--gid", strconv.Itoa(security.RunAsGroup),
		"--ro-bind", "/proc", "/proc",
		"--dev", "/dev",
		"--ro-bind", "/usr/lib", "/usr/lib",
		"--ro-bind-try", "/lib", "/lib",
		"--ro-bind-try", "/lib64", "/lib64",
		"--ro-bind", opts.image.binary, opts.image.entrypoint,
		"--ro-bind", c.writeHostsFile(opts.services), "/etc/hosts",
		"--setenv", "PATH", filepath.Dir(opts.image.entrypoint),
		"--chdir", "/",
	}
	for _, mount := range container.VolumeMounts {
		option := "--bind"
		if mount.ReadOnly {
			option = "--ro-bind"
		}
		args = append(args, option, c.writeVolume(spec, mount.Name), mount.MountPath)
	}
	if opts.usesAPI {
		kubeconfig := c.api.ServiceAccountKubeconfig(systemNamespace, spec.ServiceAccountName)
		args = append(args, "--ro-bind", kubeconfig, "/kubeconfig", "--setenv", "KUBECONFIG", "/kubeconfig")
		args = append(args, "--ro-bind", c.api.CA, c.api.CA)
	}
	if security.ReadOnlyRootFilesystem {
		args = append(args, "--remount-ro", "/")
	}

	variables := c.resolveEnv(container, opts.host.name)
	env := slices.Clone(opts.image.env)
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	command := container.Command
	if len(command) == 0 {
		command = []string{opts.image.entrypoint}
	}
	for _, arg := range slices.Concat(command, container.Args) {
		args = append(args, expand(arg, variables))
	}
	process := opts.host.start(c.t, container.Name, testenv.Command{Path: testenv.Tool(c.t, "bwrap"), Args: args, Env: env})
	return &pod{Process: process, container: container, ip: opts.host.ip}
}

// resolveEnv returns a container's variables, with those of the downward API filled in.
func (c *cluster) resolveEnv(container container, podName string) map[string]string {
	c.t.Helper()
	fields := map[string]string{
		"metadata.name":      podName,
		"metadata.namespace": systemNamespace,
		"metadata.annotations['topology.kubernetes.io/zone']": "",
	}
	variables := map[string]string{}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			variables[variable.Name] = variable.Value
			continue
		}
		value, known := fields[variable.ValueFrom.FieldRef.FieldPath]
		if !known {
			c.t.Fatalf("the variable %s of %s has a source that the test cannot read", variable.Name, container.Name)
		}
		variables[variable.Name] = value
	}
	return variables
}

// expand replaces each $(NAME) in an argument.
func expand(arg string, variables map[string]string) string {
	for name, value := range variables {
		arg = strings.ReplaceAll(arg, "$("+name+")", value)
	}
	return arg
}

// writeVolume writes the files of a volume to a new directory, and returns its path.
func (c *cluster) writeVolume(spec podSpec, name string) string {
	c.t.Helper()
	index := slices.IndexFunc(spec.Volumes, func(v volume) bool { return v.Name == name })
	volume := spec.Volumes[index]
	dir := c.t.TempDir()
	switch {
	case volume.ConfigMap != nil:
		for file, content := range awaitObject[configMap](c, "configmap", volume.ConfigMap.Name).Data {
			testenv.WriteFile(c.t, filepath.Join(dir, file), content)
		}
	case volume.Secret != nil:
		for file, content := range awaitObject[secret](c, "secret", volume.Secret.SecretName).Data {
			testenv.WriteFile(c.t, filepath.Join(dir, file), string(content))
		}
	case volume.EmptyDir == nil:
		c.t.Fatalf("the volume %s is of a kind that the test cannot mount", name)
	}
	return dir
}

// writeHostsFile stands in for the cluster's DNS. It returns the file's path.
func (c *cluster) writeHostsFile(services map[string]string) string {
	var hosts strings.Builder
	for _, name := range slices.Sorted(maps.Keys(services)) {
		// Envoy's bootstrap has names that end in a dot, and its resolver looks them up as they are.
		fmt.Fprintf(&hosts, "%s %s %[2]s.\n", services[name], name)
	}
	return testenv.WriteFile(c.t, filepath.Join(c.t.TempDir(), "hosts"), hosts.String())
}

// url returns the URL of a path on one of the pod's ports.
func (p *pod) url(port int, path string) string {
	return "http://" + net.JoinHostPort(p.ip, strconv.Itoa(port)) + path
}

// namedPort returns the number of a port that the container declares.
func (p *pod) namedPort(t *testing.T, name string) int {
	t.Helper()
	for _, port := range p.container.Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	t.Fatalf("%s has no port named %s", p.container.Name, name)
	return 0
}

// noAnswer is the status of a probe that timed out or could not connect.
const noAnswer = 0

// probeStatuses are the HTTP statuses of a container's probes.
type probeStatuses struct{ startup, readiness, liveness int }

// allProbes is the result of three probes that get the same status.
func allProbes(status int) probeStatuses {
	return probeStatuses{startup: status, readiness: status, liveness: status}
}

// probe calls each of the container's probes once.
func (p *pod) probe(t *testing.T) probeStatuses {
	return probeStatuses{
		startup:   p.callProbe(t, p.container.StartupProbe),
		readiness: p.callProbe(t, p.container.ReadinessProbe),
		liveness:  p.callProbe(t, p.container.LivenessProbe),
	}
}

func (p *pod) callProbe(t *testing.T, probe *probe) int {
	timeout := time.Duration(probe.TimeoutSeconds) * time.Second
	response, err := get(t.Context(), p.url(probe.HTTPGet.Port, probe.HTTPGet.Path), nil, timeout)
	if err != nil {
		return noAnswer
	}
	return response.status
}

// awaitReady waits until all the container's probes pass.
func (p *pod) awaitReady(t *testing.T) {
	t.Helper()
	p.Await("the probes of "+p.container.Name+" to pass", func() bool { return p.probe(t) == allProbes(http.StatusOK) })
}

// stop kills the container, and waits until its ports are closed. They outlive the sandbox's own
// process by a moment.
func (p *pod) stop(t *testing.T) {
	t.Helper()
	p.Kill()
	testenv.Await(t, p.container.Name+" to stop", func() bool { return p.probe(t) == allProbes(noAnswer) })
}
