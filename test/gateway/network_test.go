//go:build gateway

package gateway

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"rls/internal/testenv"
)

const (
	bridge = "pods"
	// nodeIP is the address at which pods reach the test's own network namespace.
	nodeIP = "10.244.0.1"
)

// network is a bridge that joins the pods. Each needs a network namespace, since the controller, the
// proxy and the rate limit service all listen on port 19001, and two of them on 8081.
type network struct {
	t     *testing.T
	hosts int
}

// host is a network namespace with one address.
type host struct {
	name string
	ip   string
}

// node is the test's own network namespace. The API server listens on its loopback interface.
var node = host{name: "node", ip: nodeIP}

func newNetwork(t *testing.T) *network {
	n := &network{t: t}
	n.ip("link", "add", "name", bridge, "type", "bridge")
	n.ip("address", "add", nodeIP+"/24", "dev", bridge)
	n.ip("link", "set", bridge, "up")
	return n
}

func (n *network) addHost(name string) host {
	n.hosts++
	h := host{name: name, ip: fmt.Sprintf("10.244.0.%d", 1+n.hosts)}
	link := fmt.Sprintf("veth%d", n.hosts)
	n.ip("netns", "add", name)
	n.ip("link", "add", "name", link, "type", "veth", "peer", "name", "eth0", "netns", name)
	n.ip("link", "set", link, "master", bridge, "up")
	n.ip("-netns", name, "address", "add", h.ip+"/24", "dev", "eth0")
	n.ip("-netns", name, "link", "set", "eth0", "up")
	n.ip("-netns", name, "link", "set", "lo", "up")
	return h
}

func (n *network) ip(args ...string) {
	n.t.Helper()
	run(n.t, testenv.Tool(n.t, "ip"), args...)
}

// start runs a program in the host's network namespace. Messages about the process give the name.
func (h host) start(t *testing.T, name string, command testenv.Command) *testenv.Process {
	t.Helper()
	if h != node {
		command.Args = slices.Concat([]string{"netns", "exec", h.name, command.Path}, command.Args)
		command.Path = testenv.Tool(t, "ip")
	}
	process := testenv.Start(t, command)
	process.Path = name + " on " + h.name // testenv would call every process ip or bwrap
	return process
}

// run runs a program that must succeed, and returns its standard output.
func run(t *testing.T, path string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(output)
}
